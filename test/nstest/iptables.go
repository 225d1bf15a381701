package nstest

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// IPTables is a back end of iptables.
type IPTables string

// The back ends.
const (
	Legacy IPTables = "legacy"
	NFT    IPTables = "nft"
)

// Links returns the names of the back end's programs, each with the file to link it to.
func (b IPTables) Links(t testing.TB) map[string]string {
	t.Helper()
	links := map[string]string{}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			links[family+suffix] = b.program(t)
		}
	}
	return links
}

// Select makes it the back end of the plugins that the test calls.
func (b IPTables) Select(t testing.TB) {
	t.Helper()
	dir := t.TempDir()
	for name, program := range b.Links(t) {
		if err := os.Symlink(program, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

// Run runs iptables in a namespace, for the family of the given address.
func (b IPTables) Run(t testing.TB, ns *NetNS, family netip.Addr, args string) string {
	t.Helper()
	name := "iptables"
	if family.Is6() {
		name = "ip6tables"
	}
	cmd := exec.Command(b.program(t), append([]string{name, "--wait"}, strings.Fields(args)...)...)
	var out []byte
	if err := ns.Do(func() (err error) {
		out, err = cmd.CombinedOutput()
		return err
	}); err != nil {
		t.Fatalf("%s %s: %v: %s", name, args, err, out)
	}
	return string(out)
}

// program does not search PATH, because an ordinary user's lacks /usr/sbin.
func (b IPTables) program(t testing.TB) string {
	t.Helper()
	path := "/usr/sbin/xtables-" + string(b) + "-multi"
	if _, err := os.Stat(path); err != nil {
		Unavailable(t, err)
	}
	return path
}
