//go:build e2e

package layout_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
)

// The linter caches this finding, and must then find the file to see that it is excused.
const excused = `// Package example has one finding.
package example

import "os"

// Enter ignores an error.
func Enter() {
	os.Chdir("a") //nolint:errcheck // This is the finding.
}
`

func TestLintPassesInAMovedCheckout(t *testing.T) {
	binaries.Pinned(t, "golangci-lint", "golangci-lint")
	binaries.Pinned(t, "actionlint", "actionlint")
	t.Setenv("GOLANGCI_LINT_CACHE", t.TempDir()) // It stands in for the cache that a user's checkouts share.
	t.Setenv("MAKEFLAGS", "")
	run := func(dir string, argv ...string) {
		t.Helper()
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s in %s: %v\n%s", argv, dir, err, out)
		}
	}

	checkout, moved := t.TempDir(), filepath.Join(t.TempDir(), "moved")
	run(binaries.Source(t, "."), "cp", "-R", "Makefile", ".golangci.yml", ".ci", ".github", "scripts", checkout)
	run(checkout, "go", "mod", "init", "example")
	if err := os.WriteFile(filepath.Join(checkout, "example.go"), []byte(excused), 0o600); err != nil {
		t.Fatal(err)
	}
	run(checkout, "make", "lint")
	run(".", "mv", checkout, moved)
	run(moved, "make", "lint")
}
