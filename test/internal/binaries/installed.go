package binaries

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Installed returns the path of a program that is not built here. It looks in
// KUBEBUILDER_ASSETS, then among the pinned Kubernetes tools, then in PATH.
func Installed(t testing.TB, name string) string {
	t.Helper()
	candidates := []string{filepath.Join(toolsetDir(t, "kubernetes"), name), name}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append([]string{filepath.Join(assets, name)}, candidates...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not in KUBEBUILDER_ASSETS or PATH; docs/development.md says how to install it", name)
	return ""
}

// Pinned returns the path of a program in one of the toolsets of scripts/install-tools.
func Pinned(t testing.TB, toolset, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(toolsetDir(t, toolset), name))
	if err != nil {
		t.Fatalf("%v; run scripts/install-tools %s", err, toolset)
	}
	return path
}

func toolsetDir(t testing.TB, toolset string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(cache, "ippool-ipam", toolset, "bin")
}
