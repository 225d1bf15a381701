//go:build e2e

// Package release_test installs the product in each way that users do, outside
// the checkout, and has it do its main job. It also checks that make lint works
// wherever a checkout is.
package release_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const version = "v9.8.7-test"

func TestMain(m *testing.M) { nstest.Main(m) }

func TestArchive(t *testing.T) {
	dist, dir := t.TempDir(), t.TempDir()
	binaries.Make(t, "dist", "VERSION="+version, "DIST="+dist)
	run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")

	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		run(t, dir, "tar", "--extract", "--one-top-level="+arch, "--file", filepath.Join(dist, archiveName(arch)))
		wantStatic(t, filepath.Join(dir, arch, binaries.Plugin), machine)
		wantStatic(t, filepath.Join(dir, arch, binaries.Ctl), machine)
		run(t, filepath.Join(dir, arch), "ls", "LICENSE", "README.md", "conf/crds")
	}

	dir = filepath.Join(dir, runtime.GOARCH)
	wantVersion(t, run(t, dir, "./kubectl-ippool", "version"))
	wantAddAndDel(t, filepath.Join(dir, binaries.Plugin))
	if diff := cmp.Diff(render(t, chartDir(t), ""), render(t, filepath.Join(dir, "conf/chart"), "")); diff != "" {
		t.Errorf("the charts differ (-source +archive):\n%s", diff)
	}

	again := t.TempDir()
	binaries.Make(t, "dist", "VERSION="+version, "DIST="+again, "ARCHES="+runtime.GOARCH)
	run(t, ".", "cmp", filepath.Join(dist, archiveName(runtime.GOARCH)), filepath.Join(again, archiveName(runtime.GOARCH)))
}

// It installs what is committed, not what is in the working tree.
func TestGoInstall(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "file://"+binaries.Source(t, "."), ".")
	t.Setenv("GOBIN", bin)
	run(t, clone, "go", "install", "./plugins/ipam/ippool-ipam", "./cmd/ippoolctl")

	// These work in a clone, but make `go install module@version` fail.
	if gomod := run(t, clone, "go", "mod", "edit", "-print"); regexp.MustCompile(`(?m)^(replace|exclude) `).MatchString(gomod) {
		t.Error("go.mod has a replace or exclude directive")
	}
	must(t, os.RemoveAll(clone))
	run(t, bin, "./ippoolctl", "version")
	wantAddAndDel(t, filepath.Join(bin, binaries.Plugin))
}

func TestMakeInstall(t *testing.T) {
	root := t.TempDir()
	binaries.Make(t, "install", "VERSION="+version, "BIN="+t.TempDir(), "DESTDIR="+root)
	wantVersion(t, run(t, root, "usr/local/bin/kubectl-ippool", "version"))
	if offers := run(t, root, "usr/local/bin/kubectl_complete-ippool", "exp"); !strings.Contains(offers, "explain") {
		t.Errorf("completion offers %q, want explain", offers)
	}
	wantAddAndDel(t, filepath.Join(root, "opt/cni/bin", binaries.Plugin))
}

func TestImage(t *testing.T) {
	dist := t.TempDir()
	binaries.Make(t, "image", "VERSION="+version, "DIST="+dist)
	cluster.ForEachRuntime(t, func(t *testing.T, runtime cluster.Runtime) {
		node := cluster.StartNode(t, "node", runtime)
		node.ImportImage(t, filepath.Join(dist, "ippool-ipam-image.tar"))
		for _, tag := range []string{version, "latest"} {
			image := node.Run(t, "ctr", "-n", "k8s.io", "images", "list", "--quiet", "name~=ippool-ipam:"+tag)
			wantVersion(t, node.Run(t, "ctr", "-n", "k8s.io", "run", "--rm", image, "ctl", "ippoolctl", "version"))
			node.Run(t, "ctr", "-n", "k8s.io", "run", "--rm", "--env=CNI_COMMAND=VERSION", image, "plugin", "/ippool-ipam")
		}
	})
}

const manifests = `
apiVersion: v1
kind: Node
metadata: {name: a, labels: {app: video}}
spec: {podCIDRs: [10.244.1.0/24]}
---
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata: {name: video}
spec:
  nodeSelector: app=video
  priority: 10
  subnets: [{cidr: 10.244.1.128/25}]
`

func wantAddAndDel(t *testing.T, path string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	must(t, os.WriteFile(file, []byte(manifests), 0o600))
	plugin := cnitest.Plugin{Path: path, Config: fmt.Sprintf(`{
		"cniVersion": "1.1.0", "name": "pods",
		"ipam": {"type": "ippool-ipam", "manifests": %q, "dataDir": %q}
	}`, file, t.TempDir())}
	pod := cnitest.NewPod(t, "a")

	result, err := plugin.Add(pod)
	must(t, err)
	if want := "10.244.1.128/24"; result.String() != want {
		t.Errorf("ADD gave %v, want %s from pool video", result, want)
	}
	must(t, plugin.Del(pod))
	cnitest.WantError(t, plugin.Check(pod), 104)
}

func wantStatic(t *testing.T, path string, machine elf.Machine) {
	t.Helper()
	file, err := elf.Open(path)
	must(t, err)
	defer file.Close()
	if file.Machine != machine {
		t.Errorf("%s is for %v, want %v", path, file.Machine, machine)
	}
	if file.SectionByType(elf.SHT_DYNAMIC) != nil {
		t.Errorf("%s is linked dynamically", path)
	}
}

func wantVersion(t *testing.T, output string) {
	t.Helper()
	if !strings.Contains(output, version) {
		t.Errorf("version is %q, want %s", output, version)
	}
}

func archiveName(arch string) string {
	return fmt.Sprintf("ippool-ipam-%s-linux-%s.tar.gz", version, arch)
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv, err, out)
	}
	return string(bytes.TrimSpace(out))
}
