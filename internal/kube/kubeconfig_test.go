package kube_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

const kubeconfig = `current-context: c
contexts:
- {name: c, context: {cluster: c, user: u}}
clusters:
- {name: c, cluster: {server: "https://api.invalid"}}
users:
- {name: u, user: {tokenFile: token}}
`

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPathsAreRelativeToTheKubeconfig(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "token", "first")
	config, err := kube.LoadKubeconfig(write(t, dir, "kubeconfig", "\uFEFF"+strings.ReplaceAll(kubeconfig, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	before := kube.Fingerprint(config)
	write(t, dir, "token", "second")
	if kube.Fingerprint(config) == before {
		t.Error("the fingerprint misses a rotated token")
	}
}

func TestKubeconfigNeverFallsBackOnADefaultServer(t *testing.T) {
	for _, text := range []string{"", strings.Replace(kubeconfig, "current-context: c", "", 1), "{unreadable"} {
		path := write(t, t.TempDir(), "kubeconfig", text)
		if _, err := kube.LoadKubeconfig(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want an error that names the file", text, err)
		}
	}
}
