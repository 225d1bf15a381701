package install

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// installedNode returns a layout with both programs and a kubeconfig, and with
// files in ConfDir. $DATA in those stands for a data directory.
func installedNode(t *testing.T, files map[string]string) Layout {
	t.Helper()
	l := Layout{BinDir: t.TempDir(), ConfDir: t.TempDir()}
	j := &job{}
	j.write(l.plugin(), []byte("program"), programMode)
	j.write(filepath.Join(l.BinDir, hostLocal), []byte("program"), programMode)
	j.write(l.Kubeconfig(), []byte("secret"), privateMode)
	for name, text := range files {
		j.write(l.conf(name), []byte(strings.ReplaceAll(text, "$DATA", t.TempDir())), confMode)
	}
	if err := j.commit(); err != nil {
		t.Fatal(err)
	}
	return l
}

const byHand = `{"name": "n", "type": "ptp", "ipam": {"type": "ippool-ipam", "dataDir": "$DATA", "subnet": "10.0.0.0/24"}}`

func TestUninstallLeavesWhatAnotherNetworkUses(t *testing.T) {
	l := installedNode(t, map[string]string{"10-own.conf": byHand})
	report, err := Uninstaller{Layout: l}.Uninstall(t.Context())
	if err != nil || len(report.Changes) > 0 || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "10-own.conf") {
		t.Fatalf("got %+v, %v", report, err)
	}

	if _, err := (Uninstaller{Layout: l, Conf: "10-own.conf"}).Uninstall(t.Context()); err != nil {
		t.Fatal(err)
	}
	d, err := readDocument(l.conf("10-own.conf"))
	if err != nil || d.ipamType() != hostLocal || exists(l.plugin()) || exists(l.ownDir()) {
		t.Errorf("it is not all gone: %v\n%s", err, d.text)
	}
}

func TestUninstallChangesNothingIfItCannotFinish(t *testing.T) {
	const recorded = `{"10-own.conf": {}}`
	for want, files := range map[string]map[string]string{
		"no known podCIDR":  {"ippool-ipam.d/installed": recorded, "10-own.conf": strings.Replace(byHand, "subnet", "podSubnet", 1)},
		"not a JSON object": {"ippool-ipam.d/installed": recorded, "10-own.conf": byHand[:20]},
		"is damaged":        {"ippool-ipam.d/installed": recorded[:5], "10-own.conf": byHand},
	} {
		l := installedNode(t, files)
		contents := func() (texts []string) {
			for _, path := range []string{l.conf("10-own.conf"), l.record(), l.plugin(), l.Kubeconfig()} {
				data, err := os.ReadFile(path)
				if err != nil {
					t.Fatalf("%s: %v", want, err)
				}
				texts = append(texts, string(data))
			}
			return texts
		}
		before := contents()
		if _, err := (Uninstaller{Layout: l}).Uninstall(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
		if after := contents(); !slices.Equal(after, before) {
			t.Errorf("%s: the files were %q, and are %q", want, before, after)
		}
	}
}

func TestUninstallNeedsHostLocal(t *testing.T) {
	l := installedNode(t, map[string]string{"10-own.conf": byHand})
	if err := os.Remove(filepath.Join(l.BinDir, hostLocal)); err != nil {
		t.Fatal(err)
	}
	_, err := Uninstaller{Layout: l, Conf: "10-own.conf"}.Uninstall(t.Context())
	if d, _ := readDocument(l.conf("10-own.conf")); err == nil || !strings.Contains(err.Error(), "standard CNI plugins") || !d.isOurs() {
		t.Errorf("got %v, and the network\n%s", err, d.text)
	}
}

func TestCommitStopsAtTheFirstFailure(t *testing.T) {
	dir := t.TempDir()
	j := &job{}
	for _, name := range []string{"first", "first/impossible", "last"} {
		j.write(filepath.Join(dir, name), nil, confMode)
	}
	err := j.commit()
	if left, _ := os.ReadDir(dir); err == nil || len(j.Changes) != 1 || len(left) != 1 {
		t.Errorf("got %v, with the changes %v and the files %v", err, j.Changes, left)
	}
}

func TestPodsAreListedOneToALine(t *testing.T) {
	leaseOf := func(pod string, ips ...string) (l alloc.Lease) {
		l.Pod.Namespace, l.Pod.Name = "shop", pod
		for _, ip := range ips {
			l.Addresses = append(l.Addresses, alloc.Address{IP: netip.MustParseAddr(ip)})
		}
		return l
	}
	leases := []alloc.Lease{leaseOf("a", "10.0.0.2", "fd00::2"), leaseOf("b", "fd00::3"), leaseOf("c", "10.0.0.4")}
	j := &job{}
	j.noteList("none", podsWith(leases, func(alloc.Address) bool { return false }))
	j.noteList("some", podsWith(leases, func(a alloc.Address) bool { return a.IP.Is4() }))
	if want := []string{"some:\n\"shop/a\" has 10.0.0.2\n\"shop/c\" has 10.0.0.4"}; !slices.Equal(j.Notes, want) {
		t.Errorf("got %q, want %q", j.Notes, want)
	}
}
