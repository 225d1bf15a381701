//go:build e2e

package apiserver_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

const (
	podsConflist    = "10-pods.conflist"
	createdConflist = "90-ippool-ipam.conflist"
)

// A hostTree is the directories of a node to install into.
type hostTree struct {
	root, binDir, confDir, dataDir string
	// credentials are the flags that say who the plugin is.
	credentials []string
}

func newHostTree(t *testing.T, credentials ...string) hostTree {
	t.Helper()
	root := t.TempDir()
	h := hostTree{root: root, binDir: root + "/bin", confDir: root + "/net.d", dataDir: root + "/data", credentials: credentials}
	must(t, os.Mkdir(h.binDir, 0o755))
	must(t, os.Mkdir(h.confDir, 0o755))
	h.addPrograms(t, "ptp", "bridge", "flannel")
	return h
}

// newKubeletTree returns a node "a" with the podCIDR 10.244.1.0/24, on host-local.
func newKubeletTree(t *testing.T, cp *controlplane.ControlPlane) hostTree {
	t.Helper()
	cp.Kubectl.Apply(t, nodeManifest("a", "", "10.244.1.0/24"))
	h := newHostTree(t, "--kubeconfig", cp.KubeletKubeconfig(t, "a"))
	h.write(t, podsConflist, h.hostLocal())
	return h
}

func (h hostTree) hostLocal() string {
	return fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [
	{"type": "ptp", "mtu": 1400, "ipam": {"type": "host-local", "dataDir": %q, "ranges": [[{"subnet": "10.244.1.0/24"}]]}}]}`, h.dataDir)
}

func (h hostTree) write(t *testing.T, name, content string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(h.confDir, name), []byte(content), 0o644))
}

// addPrograms stands in for plugins that install only looks for.
func (h hostTree) addPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(h.binDir, name), nil, 0o755))
	}
}

func (h hostTree) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(h.confDir, name))
	must(t, err)
	return string(data)
}

func (h hostTree) try(t *testing.T, command string, args ...string) (string, error) {
	t.Helper()
	args = append([]string{command, "--bin-dir", h.binDir, "--conf-dir", h.confDir}, args...)
	if command == "install" {
		args = slices.Concat(args[:1], []string{"--plugin", binaries.Path(t, binaries.Plugin)}, h.credentials, args[1:])
	}
	out, err := exec.Command(binaries.Path(t, binaries.Ctl), args...).CombinedOutput()
	return string(out), err
}

func (h hostTree) run(t *testing.T, command string, args ...string) string {
	t.Helper()
	out, err := h.try(t, command, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", command, args, err, out)
	}
	return out
}

// plugin returns the installed program, with the installed configuration.
func (h hostTree) plugin(t *testing.T) cnitest.Plugin {
	t.Helper()
	network, err := conflist.Find(h.confDir)
	must(t, err)
	return cnitest.Plugin{Path: filepath.Join(h.binDir, binaries.Plugin), Config: string(network.Plugin)}
}

// files describes every file, so that even rewriting one as it was shows.
func (h hostTree) files(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.Walk(h.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[strings.TrimPrefix(path, h.root)] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}

func (h hostTree) wantUntouched(t *testing.T, before map[string]string) {
	t.Helper()
	if diff := cmp.Diff(before, h.files(t)); diff != "" {
		t.Errorf("files changed (-before +after):\n%s", diff)
	}
}

// wantBrief checks that no message fills three lines of a terminal, with a node's usual paths in it.
func (h hostTree) wantBrief(t *testing.T, out string) {
	t.Helper()
	usual := strings.NewReplacer(h.binDir, "/opt/cni/bin", h.confDir, "/etc/cni/net.d", h.dataDir, "/var/lib/cni/networks")
	for line := range strings.SplitSeq(usual.Replace(out), "\n") {
		if len(line) >= 240 {
			t.Errorf("%d characters: %s", len(line), line)
		}
	}
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func TestInstallSwitchesAndUninstallRestores(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	before := h.files(t)
	wantPhrases(t, h.run(t, "install", "--dry-run"), `pool "default" in 10.244.1.0/24`, "would replace "+h.confDir+"/"+podsConflist)
	h.wantUntouched(t, before)

	h.run(t, "install")
	wantPhrases(t, h.read(t, podsConflist), `"nodeName": "a"`, `"mtu": 1400`, `"io.kubernetes.cri.pod-annotations": true`)
	if loaded, _ := conflist.Files(h.confDir); len(loaded) != 1 {
		t.Errorf("a runtime would load %q", loaded)
	}
	installed := h.files(t)
	wantPhrases(t, h.run(t, "install"), "nothing to change")
	wantPhrases(t, h.run(t, "uninstall", "--dry-run", "-o", "json"), `"action": "remove"`, h.binDir)
	h.wantUntouched(t, installed)

	h.run(t, "uninstall")
	if diff := cmp.Diff(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(h.files(t)))); diff != "" {
		t.Errorf("files were left or lost:\n%s", diff)
	}
	if got := h.read(t, podsConflist); got != h.hostLocal() {
		t.Errorf("the conflist came back as:\n%s", got)
	}
	wantPhrases(t, h.run(t, "uninstall", "--set=cooldown=1s", "--switch-only", "--wait=5m"), "nothing to change")
}

func TestInstallChangesNothingIfItsDryRunFails(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("bare", "")+nodeManifest("odd", "app: odd", "10.244.1.0/24")+
		poolManifest("elsewhere", "nodeSelector: app=odd, priority: 1, subnets: [{cidr: 10.9.0.0/24}]"))
	awaitPools(t, cp, 1)
	as := func(node string) []string { return []string{"--kubeconfig", cp.KubeletKubeconfig(t, node)} }
	script := filepath.Join(t.TempDir(), "script")
	must(t, os.WriteFile(script, []byte("#!/bin/sh\n"), 0o700))

	for name, c := range map[string]struct {
		args     []string
		conflist string
		want     string
	}{
		"no such Node":              {args: as("ghost"), want: "no such Node"},
		"another's Node":            {args: append(as("a"), "--node-name", "odd"), want: `403 Forbidden for Node "odd"`},
		"no permission":             {args: []string{"--kubeconfig", cp.UserKubeconfig(t, "nobody"), "--node-name", "a"}, want: "permission to get nodes"},
		"winner has nothing":        {args: as("odd"), want: `pool "elsewhere"`},
		"podCIDR outside podSubnet": {args: []string{"--set", "podSubnet=10.9.0.0/16"}, want: "outside ipam.podSubnet"},
		"misspelt key":              {args: []string{"--set", "coldown=1s"}, want: `did you mean "cooldown"`},
		"not a program":             {args: []string{"--plugin", script}, want: "not a whole Linux program"},
		"another program":           {args: []string{"--plugin", binaries.Path(t, binaries.Ctl)}, want: "is not the plugin for"},
		"another IPAM":              {conflist: `{"name": "x", "plugins": [{"type": "cilium-cni"}]}`, want: "--conf"},
		"broken JSON":               {conflist: `{"name": "x", `, want: "not a JSON object"},
		"no podCIDR": {
			args: append(as("bare"), "--wait", "10ms"), conflist: `{"name": "x", "plugins": [{"type": "flannel", "subnetFile": "/nonexistent"}]}`, want: "no podCIDR yet",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newKubeletTree(t, cp)
			if c.conflist != "" {
				h.write(t, podsConflist, c.conflist)
			}
			before := h.files(t)
			out, err := h.try(t, "install", c.args...)
			if err == nil {
				t.Error("install succeeded")
			}
			wantPhrases(t, out, "nothing was changed", c.want)
			h.wantUntouched(t, before)
		})
	}
}

// The API server answers so for a while after a CRD is applied.
func TestCommandsOutlastTooManyRequests(t *testing.T) {
	cp := sharedCluster(t)
	h := newKubeletTree(t, cp)
	proxy := cp.StartProxy(t)
	throttle := func() {
		var lists atomic.Int32
		proxy.Inject(func(r controlplane.Request) controlplane.Fault {
			if strings.HasSuffix(r.Path, "/ippools") && lists.Add(1) <= 2 {
				return controlplane.Throttle
			}
			return nil
		})
	}
	kubeconfig := proxy.KubeletKubeconfig(t, "a")

	throttle()
	wantPhrases(t, h.run(t, "install", "--kubeconfig", kubeconfig), podsConflist)
	throttle()
	reportOf[explain.Report](t, newOperator(t, kubeconfig), 0, "", "explain", "a")
}

func TestInstallAgainKeepsEditsAndDropsOldSettings(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	h.run(t, "install", "--set", "cooldown=5s", "--set", "maxStale=2h")
	h.write(t, podsConflist, strings.NewReplacer("1400", "9000", "2h", "3h").Replace(h.read(t, podsConflist)))
	program := filepath.Join(h.binDir, binaries.Plugin)
	must(t, os.WriteFile(program, []byte("an older release"), 0o755))
	running, err := os.Open(program)
	must(t, err)
	defer running.Close()

	h.run(t, "install", "--set", "staticBand=0")
	got := h.read(t, podsConflist)
	wantPhrases(t, got, `"mtu": 9000`, `"maxStale": "3h"`, `"staticBand": 0`)
	if strings.Contains(got, "cooldown") {
		t.Errorf("a setting that is no longer given stayed:\n%s", got)
	}
	wantAdd(t, h.plugin(t), "x", "10.244.1.2/24")
	var old bytes.Buffer
	if _, err := old.ReadFrom(running); err != nil || old.String() != "an older release" {
		t.Errorf("the old program was overwritten under its callers: %.20q, %v", old.String(), err)
	}

	before := h.files(t)
	out, _ := h.try(t, "install", "--set", "dataDir="+h.root+"/elsewhere")
	wantPhrases(t, out, "nothing was changed", "drain the node")
	h.wantBrief(t, out)
	h.wantUntouched(t, before)
}

func TestInstallAgainSucceedsOnANodeWhosePoolBrokeSince(t *testing.T) {
	cp := sharedCluster(t)
	h := newKubeletTree(t, cp)
	h.run(t, "install")
	cp.Kubectl.Apply(t, poolManifest("elsewhere", "priority: 1, subnets: [{cidr: 10.9.0.0/24}]"))
	awaitPools(t, cp, 1)
	wantPhrases(t, h.run(t, "install"), "nothing to change", "its pods get no addresses", `pool "elsewhere"`)

	must(t, os.WriteFile(filepath.Join(h.binDir, binaries.Plugin), []byte("an older release"), 0o755))
	wantPhrases(t, h.run(t, "install", "--set", "cooldown=5s"), "replaced "+h.binDir, "replaced "+h.confDir+"/"+podsConflist, "its pods get no addresses")
	out, _ := h.try(t, "install", "--set", "podSubnet=10.9.0.0/16")
	wantPhrases(t, out, "nothing was changed", "outside ipam.podSubnet")
}

func TestInstallAgainFindsItsNetworkBehindMultus(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	h.run(t, "install")
	h.write(t, "00-multus.conf", `{"cniVersion": "1.0.0", "name": "multus", "type": "multus-shim"}`)
	wantPhrases(t, h.run(t, "install", "--set", "cooldown=5s"), "replaced "+h.confDir+"/"+podsConflist, "00-multus.conf")
}

func TestUninstallKeepsDELWorking(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	h.run(t, "install")
	// CRI-O, Multus and flannel keep the configuration of the ADD for the DEL.
	remembered := h.plugin(t)
	wantAdd(t, remembered, "x", "10.244.1.17/24")

	lost := cnitest.NewPod(t, "lost")
	_, err := remembered.Add(lost)
	must(t, errors.Join(err, lost.NetNS.Destroy()))

	wantPhrases(t, h.run(t, "uninstall"), "stays for the DEL")
	if files := h.files(t); files["/data/pods/10.244.1.17"] == "" || files["/data/pods/10.244.1.18"] != "" {
		t.Errorf("want host-local to inherit the living pod's address only, got %q", slices.Sorted(maps.Keys(files)))
	}
	must(t, remembered.Del(cnitest.Pod{ID: "x"}))
	wantPhrases(t, h.run(t, "uninstall"), "removed "+remembered.Path)
}

func TestInstallWritesANewNetwork(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("a", "", "10.244.1.0/24"))
	h := newHostTree(t, "--kubeconfig", cp.KubeletKubeconfig(t, "a"))
	must(t, os.Remove(h.binDir+"/ptp"))
	h.write(t, "99-loopback.conf", `{"cniVersion": "1.0.0", "name": "lo", "type": "loopback"}`)
	out, _ := h.try(t, "install", "--switch-only")
	wantPhrases(t, out, "no network to switch")
	out, _ = h.try(t, "install")
	wantPhrases(t, out, `needs the plugin "ptp"`)

	h.addPrograms(t, "ptp", "portmap", "host-local")
	flags := []string{"--set", "dataDir=" + h.dataDir, "--cni-version", "1.1.0", "--masquerade"}
	h.run(t, "install", flags...)
	wantPhrases(t, h.read(t, createdConflist), `"cniVersion": "1.1.0"`, `"ipMasq": true`)
	wantPhrases(t, h.run(t, "install", flags...), "nothing to change")
	wantPhrases(t, h.run(t, "uninstall"), "removed "+h.confDir+"/"+createdConflist)

	h.run(t, "install", flags...)
	wantAdd(t, h.plugin(t), "x", "10.244.1.17/24")
	wantPhrases(t, h.run(t, "uninstall"), "through host-local")
	must(t, cnitest.NewNetwork(t, h.read(t, createdConflist)).Del(cnitest.Pod{ID: "x"}))
	wantPhrases(t, h.run(t, "uninstall"), "removed "+h.binDir)
}
