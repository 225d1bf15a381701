//go:build e2e

// Package upgrade_test runs the first release beside today's build. It checks
// that each carries on with the other's state, and that today's build has lost
// nothing that the first release offered.
package upgrade_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func TestMain(m *testing.M) {
	// The first release may need modules that today's build does not, and the
	// sandbox has no network to download them from.
	if _, err := binaries.BuildFirstRelease(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	nstest.Main(m)
}

// A build is one version of the product.
type build struct {
	name   string
	source string // the root of its tree
	plugin string
	ctl    string
}

func builds(t *testing.T) (first, today build) {
	t.Helper()
	old := binaries.FirstRelease(t)
	first = build{"the first release", old, filepath.Join(old, "bin", binaries.Plugin), filepath.Join(old, "bin", binaries.Ctl)}
	today = build{"today's build", binaries.Source(t, "."), binaries.Path(t, binaries.Plugin), binaries.Path(t, binaries.Ctl)}
	return first, today
}

// on returns the build's plugin on a network, with ipam keys as in `"cooldown": "0s"`.
func (b build) on(network, dataDir, keys string) cnitest.Plugin {
	return cnitest.Plugin{Path: b.plugin, Config: fmt.Sprintf(
		`{"cniVersion": "1.1.0", "name": %q, "ipam": {"type": "ippool-ipam", "dataDir": %q, %s}}`, network, dataDir, keys)}
}

// run runs ippoolctl with none of this machine's configuration, and returns
// its standard output. The command must exit with the given status.
func (b build) run(t *testing.T, status int, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	home := t.TempDir()
	cmd := exec.Command(b.ctl, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + home, "IPPOOLCTL_CONF=" + home}, &stderr
	stdout, err := cmd.Output()
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("%s: ippoolctl %s: got status %d (%v), want %d\n%s%s", b.name, strings.Join(args, " "), got, err, status, stdout, &stderr)
	}
	return stdout
}

// A surface is what users can rely on, as statements such as "explain --filename
// has the shorthand -f". A later build may add statements, but must not drop any.
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

// keptBy returns an error that lists the statements that today lacks.
func (s surface) keptBy(today surface) error {
	if len(s) == 0 {
		return fmt.Errorf("the first release gave nothing to compare with %v", today)
	}
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(statement string) bool { return today[statement] })
	if len(lost) > 0 {
		return fmt.Errorf("true of the first release, but not of today's build:\n%s", strings.Join(lost, "\n"))
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
