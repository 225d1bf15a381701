//go:build e2e

package chaos_test

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// wipe removes every dataDir while the pods run.
func (m *machine) wipe() {
	m.w.must(os.RemoveAll(m.path(stateDir)))
	m.noteWipe()
}

// Patterns for files in the main network's dataDir.
const (
	storeFile    = "_node/store"
	blocksFile   = "_node/blocks"
	snapshotFile = "_node/snapshot-????????????"
	addressFiles = "main/[0-9f]*"
)

// tear cuts a file that matches the pattern short, or fills its end with zeros.
func (m *machine) tear(pattern string) {
	files, err := filepath.Glob(m.path(filepath.Join(m.main.dataDir(), pattern)))
	m.w.must(err)
	if len(files) == 0 {
		m.w.note("there is no %s", pattern)
		return
	}
	file := pick(m.w.rand, files...)
	info, err := os.Stat(file)
	m.w.must(err)
	kept, size := pick(m.w.rand, 0, info.Size()/2), info.Size()
	if m.w.rand.IntN(2) == 0 {
		size = kept
	}
	m.w.must(os.Truncate(file, kept))
	m.w.must(os.Truncate(file, size))
	m.tornStore = m.tornStore || pattern == storeFile
	m.tornAddressFile = m.tornAddressFile || pattern == addressFiles
	m.w.note("%s keeps %d of %d bytes, and is now %d long", filepath.Base(file), kept, info.Size(), size)
}

// originals returns the other machines that are installed as themselves.
func (m *machine) originals() []*machine {
	return slices.DeleteFunc(slices.Clone(m.w.machines), func(other *machine) bool { return other == m || other.clonedFrom != nil })
}

// bootClone retires the machine and its Node, and boots it from a copy of another's disk.
func (m *machine) bootClone() {
	original := pick(m.w.rand, m.originals()...)
	m.powerOff()
	if m.isRegistered() {
		m.deleteNode()
	}
	m.w.must(os.RemoveAll(m.path(diskDir)))
	if out, err := exec.Command("cp", "--archive", original.path(diskDir), m.path(diskDir)).CombinedOutput(); err != nil {
		m.w.t.Fatalf("cp: %v: %s", err, out)
	}
	m.clonedFrom, m.release, m.token, m.caches = original, original.release, original.token, original.caches
	m.machineID = m.identify(machineIDFile, original.machineID)
	m.second = nil
	if original.second != nil {
		m.secondNetwork()
	}
	m.noteClone(original)
	m.boot()
	m.w.note("of %s", original.name)
}

// gcWithoutCapabilities is gc in the agent's pod, on a node whose pods see another boot ID.
func (m *machine) gcWithoutCapabilities() {
	m.blindGC(nstest.Host{NetNS: m.netns, NoCapabilities: true})
}

// gcInAnotherNamespace is gc in a privileged pod without the host's network, on such a node.
func (m *machine) gcInAnotherNamespace() { m.blindGC(nstest.Host{NetNS: nstest.NewNetNS(m.w.t)}) }

func (m *machine) blindGC(host nstest.Host) {
	m.noteBlindGC()
	host.BootID = m.w.uuid()
	var out []byte
	var refusal error // A gc that refuses to run frees nothing, which is fine.
	m.w.must(m.do(host, func() error {
		out, refusal = m.release.ctl("gc")
		return nil
	}))
	if lines := strings.Split(strings.TrimSpace(string(out)), "\n"); refusal == nil {
		m.w.note("%s", lines[len(lines)-1])
	} else {
		m.w.note("%v", refusal)
	}
}

// refuseConnections routes the API server's address to the machine itself, where nothing listens.
func (m *machine) refuseConnections() {
	m.changeLoopback(netlink.AddrAdd)
	m.refused = true
}

// hide has the proxy answer the machine's requests under a path with a web server's 404 page.
func (m *machine) hide(prefix string) {
	m.w.hiddenPaths.Store(m.addrs.IPv4, prefix)
	m.hidden = prefix
}

func (m *machine) reconnect() {
	if m.refused {
		m.changeLoopback(netlink.AddrDel)
	}
	m.w.hiddenPaths.Delete(m.addrs.IPv4)
	m.refused, m.hidden = false, ""
	m.postStatus()
}

func (m *machine) changeLoopback(change func(netlink.Link, *netlink.Addr) error) {
	m.w.must(m.netns.Do(func() error {
		lo, err := netlink.LinkByName("lo")
		if err != nil {
			return err
		}
		return change(lo, &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(m.w.apiAddr, 32))})
	}))
}
