// Package binaries provides the programs that tests run: those built from this
// module, and those installed on the machine.
package binaries

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
)

// The product's programs.
const (
	Plugin = "ippool-ipam"
	Ctl    = "ippoolctl"
)

const stockPlugins = "github.com/containernetworking/plugins/plugins/"

// builds has one entry per program, so that each is built at most once and
// only if a test asks for it.
var builds = map[string]func() (string, error){
	Plugin:       lazily("./plugins/ipam/ippool-ipam"),
	Ctl:          lazily("./cmd/ippoolctl"),
	"nodeinit":   lazily("./test/internal/cluster/nodeinit"),
	"flannel":    lazily("./test/internal/flannel/cmd/flannel"),
	"cnitool":    lazily("github.com/containernetworking/cni/cnitool"),
	"host-local": lazily(stockPlugins + "ipam/host-local"),
	"bridge":     lazily(stockPlugins + "main/bridge"),
	"loopback":   lazily(stockPlugins + "main/loopback"),
	"macvlan":    lazily(stockPlugins + "main/macvlan"),
	"portmap":    lazily(stockPlugins + "meta/portmap"),
	"ptp":        lazily(stockPlugins + "main/ptp"),
}

var (
	moduleRoot = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
		if err != nil {
			return "", fmt.Errorf("find the module's root: %w", err)
		}
		return strings.TrimSpace(string(out)), nil
	})

	// processDir is under TMPDIR, which the nstest sandbox removes.
	processDir = sync.OnceValues(func() (string, error) { return os.MkdirTemp("", "bin") })
)

// Build builds the named program as a release is built, and returns its path.
// All programs land in one directory, which therefore serves as CNI_PATH.
func Build(name string) (string, error) {
	build, ok := builds[name]
	if !ok {
		return "", fmt.Errorf("no recipe for program %q", name)
	}
	return build()
}

// Path is [Build] for tests.
func Path(t testing.TB, name string) string {
	t.Helper()
	path, err := Build(name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Source returns the absolute form of a path from the root of the repository.
func Source(t testing.TB, path string) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, path)
}

func lazily(pkg string) func() (string, error) {
	return sync.OnceValues(func() (string, error) { return build(pkg) })
}

// build keeps the program under .cache, so that go build need not link it again
// next time. It returns a copy, which another test process cannot replace.
func build(pkg string) (string, error) {
	root, rootErr := moduleRoot()
	dir, dirErr := processDir()
	if err := errors.Join(rootErr, dirErr); err != nil {
		return "", err
	}
	name := filepath.Base(pkg)
	cached := filepath.Join(root, ".cache", "test-bin", name)
	if err := os.MkdirAll(filepath.Dir(cached), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(cached + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", cached, pkg)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	path := filepath.Join(dir, name)
	return path, Copy(path, cached)
}

// Copy copies the program at src to dst.
func Copy(dst, src string) error {
	program, err := os.ReadFile(src)
	if err != nil {
		return err
	}
	// A child forked meanwhile would hold dst open for writing, and running it
	// would fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(dst, program, 0o755)
}

// Make runs make at the root of the repository.
func Make(t testing.TB, args ...string) {
	t.Helper()
	cmd := exec.Command("make", append([]string{"-C", Source(t, ".")}, args...)...)
	// Variables given to an enclosing `make e2e` are not meant for this make.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("make %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}
