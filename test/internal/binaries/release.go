package binaries

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

const firstReleaseCommit = "48442707f9cbdf7e34a942203e48af50754becb3"

// BuildFirstRelease is [FirstRelease] for a TestMain. Call it before nstest.Main,
// because the sandbox has no network to download modules from.
var BuildFirstRelease = sync.OnceValues(func() (string, error) { return buildRelease(firstReleaseCommit) })

// FirstRelease returns a copy of the first release's source, with its programs
// built in bin/. It needs the repository's history. Tests must not write there.
func FirstRelease(t testing.TB) string {
	t.Helper()
	dir, err := BuildFirstRelease()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// buildRelease keeps what it builds, since a commit never changes.
func buildRelease(commit string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".cache", "release-"+commit)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	built := filepath.Join(dir, "built")
	if _, err := os.Stat(built); err == nil {
		return dir, nil
	}
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "--output", dir + ".tar", commit},
		{"tar", "--extract", "--no-same-owner", "--file", dir + ".tar", "--directory", dir},
		{"make", "-C", dir, "build", "VERSION=" + commit[:7]},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "MAKEFLAGS=")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build release %s, which needs a clone with its history: %s: %w\n%s", commit[:7], args[0], err, out)
		}
	}
	return dir, os.WriteFile(built, nil, 0o644)
}
