//go:build e2e

package release_test

import (
	"os"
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

	checkout, moved := t.TempDir(), filepath.Join(t.TempDir(), "moved")
	run(t, binaries.Source(t, "."), "cp", "-R", "Makefile", ".golangci.yml", ".ci", ".github", "scripts", checkout)
	run(t, checkout, "go", "mod", "init", "example")
	must(t, os.WriteFile(filepath.Join(checkout, "example.go"), []byte(excused), 0o600))
	binaries.Make(t, "-C", checkout, "lint")
	must(t, os.Rename(checkout, moved))
	binaries.Make(t, "-C", moved, "lint")
}
