package controlplane

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
)

// Kubectl runs kubectl with one credential. Output comes back trimmed.
type Kubectl struct {
	Kubeconfig string

	path, cacheDir string
}

// NewKubectl returns a kubectl that uses the given kubeconfig.
func NewKubectl(t testing.TB, kubeconfig string) Kubectl {
	t.Helper()
	return Kubectl{Kubeconfig: kubeconfig, path: binaries.Installed(t, "kubectl"), cacheDir: t.TempDir()}
}

// Run runs a command that must succeed.
func (k Kubectl) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := k.Try(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Try runs a command that may fail. The error quotes kubectl's complaint.
func (k Kubectl) Try(args ...string) (string, error) {
	return k.Pipe("", args...)
}

// Pipe is [Kubectl.Try] with standard input.
func (k Kubectl) Pipe(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(k.path, append([]string{"--kubeconfig=" + k.Kubeconfig, "--cache-dir=" + k.cacheDir}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(bytes.TrimSpace(out)), err
}

// Apply applies YAML or JSON that must be accepted.
func (k Kubectl) Apply(t testing.TB, manifests string) {
	t.Helper()
	if err := k.TryApply(manifests); err != nil {
		t.Fatal(err)
	}
}

// TryApply applies YAML or JSON that may be refused.
func (k Kubectl) TryApply(manifests string) error {
	_, err := k.Pipe(manifests, "apply", "-f", "-")
	return err
}

// ApplySource applies a file, directory or kustomization of this repository,
// such as "conf/crds", and waits until any CRDs are served.
func (k Kubectl) ApplySource(t testing.TB, path string) {
	t.Helper()
	path = binaries.Source(t, path)
	flag := "-f"
	if _, err := os.Stat(filepath.Join(path, "kustomization.yaml")); err == nil {
		flag = "-k"
	}
	for object := range strings.FieldsSeq(k.Run(t, "apply", flag, path, "-o", "name")) {
		if crd, ok := strings.CutPrefix(object, "customresourcedefinition.apiextensions.k8s.io/"); ok {
			await.Until(t, crd, func() error {
				_, err := k.Try("get", crd)
				return err
			})
		}
	}
}
