package cni_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const ptp = `"type": "ptp"`

// A runningNode has a network of five addresses, and three pods that a real
// main plugin has wired.
type runningNode struct {
	node
	network cnitest.Network
	// direct is the plugin alone, on the same host.
	direct cnitest.Plugin
	pods   []cnitest.Pod
	held   []cnitest.Result
}

func newRunningNode(t *testing.T, mainPlugin, ipamType string, keys ...string) runningNode {
	t.Helper()
	n, keys := runningNode{node: newNode(t)}, append(keys, fiveAddresses)
	n.network = cnitest.NewNetwork(t, fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "pods", "plugins": [{%s, "ipam": %s}]}`,
		mainPlugin, strings.Replace(n.ipam(keys...), binaries.Plugin, ipamType, 1)))
	n.direct = onOwnHost(t, n.plugin(t, keys...))
	n.network.Host = n.direct.Host
	if strings.Contains(mainPlugin, "macvlan") {
		nstest.NewLAN(t).Join(t, n.network.Host.NetNS)
	}
	for i := range 3 {
		pod := cnitest.NewPod(t, fmt.Sprint("running-", i))
		n.pods, n.held = append(n.pods, pod), append(n.held, mustAdd(t, n.network, pod))
	}
	return n
}

func (n node) wipe(t *testing.T) { must(t, os.RemoveAll(n.dataDir)) }

// A ctlReport has the lists of several commands.
type ctlReport struct {
	Findings      finding.List
	Leases, Freed []report.Lease
}

// ctl runs ippoolctl on the plugin's host and network, and ignores its exit status.
func ctl(t *testing.T, plugin cnitest.Plugin, args ...string) (r ctlReport) {
	t.Helper()
	conf := filepath.Join(t.TempDir(), "10-pods.conf")
	must(t, os.WriteFile(conf, []byte(plugin.Config), 0o600))
	var stdout, stderr strings.Builder
	cmd := exec.Command(binaries.Path(t, binaries.Ctl), append(args, "--conf", conf, "-o", "json")...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := plugin.Host.Do(cmd.Run); stdout.Len() == 0 {
		t.Logf("%s: %v: %s", args, err, &stderr)
		return r
	}
	must(t, json.Unmarshal([]byte(stdout.String()), &r))
	return r
}

func (r ctlReport) has(check finding.Check) bool {
	return slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Check == check })
}

// setAddress does the part of a main plugin.
func setAddress(pod cnitest.Pod, result cnitest.Result) error {
	return pod.NetNS.Do(func() error {
		link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}
		return errors.Join(netlink.LinkAdd(link), netlink.AddrAdd(link, &netlink.Addr{IPNet: &result.IPs[0].Address}))
	})
}

func TestPodsKeepTheirAddressesWhenTheRecordIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		mainPlugin, ipamType string
		lose                 func(node, *testing.T)
	}{
		"ptp":    {ptp, binaries.Plugin, node.wipe},
		"bridge": {`"type": "bridge", "isGateway": true`, binaries.Plugin, node.wipe},
		// These pods have no nsid on the host.
		"macvlan by host-local": {`"type": "macvlan", "master": "eth0"`, "host-local", node.wipe},
		"store deleted":         {ptp, binaries.Plugin, func(n node, t *testing.T) { must(t, os.Remove(n.storePath())) }},
		"store torn and files deleted": {ptp, binaries.Plugin, func(n node, t *testing.T) {
			harm(t, n.storePath(), harms["bits flipped"])
			must(t, os.RemoveAll(n.networkFile("")))
		}},
		"everything emptied": {ptp, binaries.Plugin, func(n node, t *testing.T) {
			for _, path := range n.stateFiles(t, "") {
				harm(t, path, harms["emptied"])
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // Each waits for starting pods.
			n := newRunningNode(t, c.mainPlugin, c.ipamType)
			c.lose(n.node, t)
			wantNoneOf(t, takeAll(t, n.direct, "new", 2), n.held...)

			must(t, n.network.Del(n.pods[0]))
			wantAdd(t, n.direct, podID("after-del"), n.held[0].String())
			must(t, n.pods[1].NetNS.Destroy())
			wantAdd(t, n.direct, podID("after-loss"), n.held[1].String())
			must(t, n.direct.GC(podID("new-0"), podID("new-1"), podID("after-del"), podID("after-loss")))
			takeAll(t, n.direct, "last", 0)
		})
	}
}

func TestRecoveredAddressesComeFreeThoughTheStoreIsLostAgain(t *testing.T) {
	t.Parallel()
	n := newRunningNode(t, ptp, binaries.Plugin)
	n.wipe(t)
	wantNoneOf(t, takeAll(t, n.direct, "new", 2), n.held...)

	// Only the address files are left when the first pod ends.
	must(t, os.Remove(n.storePath()))
	must(t, n.pods[0].NetNS.Destroy())
	wantAdd(t, n.direct, podID("after-loss"), n.held[0].String())
	takeAll(t, n.direct, "last", 0)
}

func TestRecoveredLeases(t *testing.T) {
	t.Parallel()
	n := newRunningNode(t, ptp, binaries.Plugin, `"reclaim": false`)
	// This pod's namespace is mounted nowhere.
	holder, err := os.Open(n.pods[2].NetNS.Path)
	must(t, err)
	defer holder.Close()
	must(t, n.pods[2].NetNS.Unmount())
	n.wipe(t)
	wantReported := func(t *testing.T) {
		t.Helper()
		recovered := slices.DeleteFunc(ctl(t, n.direct, "leases").Leases, func(l report.Lease) bool { return !l.Recovered || !l.Attached })
		if status := ctl(t, n.direct, "status"); len(recovered) != 3 || !status.has(finding.RecoveredLeases) {
			t.Errorf("leases lists %d as recovered, want 3; status finds %v", len(recovered), status.Findings)
		}
	}

	t.Run("are reported before any ADD", wantReported)
	t.Run("are kept although the ADD fails", func(t *testing.T) {
		wantRefusal(t, askingFor(n.direct, "10.1.0.3"), podID("asker"), errcode.Unavailable)
		n.wantHeld(t, "10.1.0.2", "10.1.0.3", "10.1.0.4")
		wantNoneOf(t, mustAdd(t, asHostLocal(t, n.direct), podID("theirs")).Addrs(), n.held...)
	})
	t.Run("are found once more when the store is lost again", func(t *testing.T) {
		must(t, os.Remove(n.storePath()))
		takeAll(t, n.direct, "new", 1)
		wantReported(t)
	})
	t.Run("come free although reclaim is off", func(t *testing.T) {
		must(t, holder.Close())
		await.Until(t, "the address to come free", func() error {
			_, err := askingFor(n.direct, "10.1.0.4").Add(podID("asker"))
			return err
		})
	})
}

func TestScanLeavesOtherNetworksPodsAlone(t *testing.T) {
	t.Parallel()
	for _, ipamType := range []string{binaries.Plugin, "host-local"} {
		n := newRunningNode(t, `"type": "bridge"`, ipamType)
		// An isolated network may well have the same subnet.
		takeAll(t, n.direct.With("name", "isolated"), "a", 5)
		takeAll(t, n.direct, "b", 2)
		elsewhere := newNode(t).plugin(t, `"subnet": "10.2.0.0/29"`)
		elsewhere.Host = n.direct.Host
		mustAdd(t, elsewhere, podID("c"))
		for plugin, want := range map[cnitest.Plugin]int{n.direct: 5, elsewhere: 1} {
			if leases := ctl(t, plugin, "leases").Leases; len(leases) != want || ctl(t, plugin, "status").has(finding.RecoveredLeases) {
				t.Errorf("beside %s's pods, got the leases %v, want %d and none recovered", ipamType, leases, want)
			}
		}
	}
}

func TestEachWipedNetworkRecoversItsOwnPods(t *testing.T) {
	t.Parallel()
	n := newRunningNode(t, ptp, binaries.Plugin)
	n.wipe(t)
	mustAdd(t, n.direct.With("name", "isolated"), podID("first"))
	wantNoneOf(t, takeAll(t, n.direct, "new", 2), n.held...)
}

func TestScanStaysOwedUntilACallCanSee(t *testing.T) {
	t.Parallel()
	n := newRunningNode(t, ptp, binaries.Plugin)
	n.wipe(t)
	blind := n.direct
	blind.Host.NoCapabilities = true
	wantAdd(t, askingFor(blind, "10.1.0.6"), podID("blind"), "10.1.0.6/29")
	if status := ctl(t, blind, "status"); !status.has(finding.Unchecked) {
		t.Errorf("status does not say that it cannot look: %v", status.Findings)
	}
	wantNoneOf(t, takeAll(t, n.direct, "new", 1), n.held...)
}

func TestOrdinaryADDDoesNotScan(t *testing.T) {
	t.Parallel()
	n := newRunningNode(t, ptp, binaries.Plugin)
	stranger := cnitest.NewPod(t, "stranger")
	elsewhere := newNode(t).plugin(t, fiveAddresses)
	elsewhere.Host = n.direct.Host
	must(t, setAddress(stranger, mustAdd(t, askingFor(elsewhere, "10.1.0.5"), stranger)))
	wantAdd(t, n.direct, podID("next"), "10.1.0.5/29")
}

func TestWipeWhileAPodStarts(t *testing.T) {
	t.Run("next ADD", func(t *testing.T) { wipeWhileAPodStarts(t, false) })
	t.Run("after an ADD that fails early", func(t *testing.T) { wipeWhileAPodStarts(t, true) })
}

func wipeWhileAPodStarts(t *testing.T, failFirst bool) {
	t.Parallel()
	n := newNode(t)
	plugin, starting := onOwnHost(t, n.plugin(t, oneAddress)), cnitest.NewPod(t, "starting")
	result := mustAdd(t, plugin, starting)
	n.wipe(t)
	if failFirst {
		wantRefusal(t, askingFor(plugin, "10.99.0.2"), podID("outside"), errcode.Unavailable)
		must(t, os.Remove(n.networkFile("lock"))) // Its return shows that the next ADD has begun.
	}

	var mainPlugin errgroup.Group
	mainPlugin.Go(func() error {
		// The next ADD has its lock, and has had the time to look once.
		for _, err := os.Stat(n.networkFile("lock")); err != nil; _, err = os.Stat(n.networkFile("lock")) {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(100 * time.Millisecond)
		return setAddress(starting, result)
	})
	_, err := plugin.Add(podID("next"))
	must(t, mainPlugin.Wait())
	cnitest.WantError(t, err, errcode.Exhausted)
}

func TestWipeWhileACallHoldsTheLock(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	plugin := onOwnHost(t, n.plugin(t, fiveAddresses, `"timeout": "1m"`))
	mustAdd(t, plugin, podID("first"))
	// The call takes the store's lock, opens the store, and then waits for this one.
	networkLock := flock.New(n.networkFile("lock"))
	must(t, networkLock.Lock())
	var (
		call    errgroup.Group
		stalled cnitest.Result
	)
	call.Go(func() (err error) {
		stalled, err = plugin.Add(podIn("default", "stalled"))
		return err
	})
	// The kernel marks a process that waits for a lock with an arrow.
	waiter := regexp.MustCompile(fmt.Sprintf(`-> FLOCK .*:%d `, inodeOf(t, networkLock.Path())))
	await.Until(t, "the call to wait", func() error {
		locks, err := os.ReadFile("/proc/locks")
		if !waiter.Match(locks) {
			return errors.Join(errors.New("nobody waits for the network's lock"), err)
		}
		return nil
	})
	n.wipe(t)

	var given []netip.Addr
	for _, id := range []string{"a", "b"} {
		given = append(given, mustAdd(t, plugin, podID(id)).Addrs()...)
	}
	must(t, errors.Join(networkLock.Unlock(), call.Wait()))
	wantNoneOf(t, given, stalled)
	// An address file has no pod name, so this lease is in the store that others see.
	if leases := ctl(t, plugin, "leases", "--pod", "stalled").Leases; len(leases) != 1 {
		t.Errorf("the new store has %d leases of the call that was running, want 1", len(leases))
	}
}

func inodeOf(t *testing.T, path string) uint64 {
	t.Helper()
	var stat unix.Stat_t
	must(t, unix.Stat(path, &stat))
	return stat.Ino
}

func TestJudgeThatCannotSeeFreesNoLivePod(t *testing.T) {
	t.Parallel()
	for _, ipamType := range []string{binaries.Plugin, "host-local"} {
		n := newRunningNode(t, ptp, ipamType)
		takeAll(t, n.direct, "bare", 2)
		here, elsewhere := n.direct.Host.NetNS, nstest.NewNetNS(t)
		for name, host := range map[string]nstest.Host{
			"no capabilities":                      {NetNS: here, NoCapabilities: true},
			"another boot ID":                      {NetNS: here, BootID: nextBoot.BootID},
			"another boot ID and no capabilities":  {NetNS: here, BootID: nextBoot.BootID, NoCapabilities: true},
			"another boot ID in another namespace": {NetNS: elsewhere, BootID: nextBoot.BootID},
		} {
			judge := n.direct
			judge.Host = host
			if freed := slices.Concat(ctl(t, judge, "gc").Freed, ctl(t, judge, "release", "10.1.0.2").Freed); len(freed) > 0 {
				t.Fatalf("with %s, ippoolctl freed %v", name, freed[0].Addresses)
			}
		}

		// The plugin takes its boot ID for the host's, so it frees the two that have no namespace.
		blind := n.direct
		blind.Host.BootID, blind.Host.NoCapabilities = nextBoot.BootID, true
		wantNoneOf(t, takeAll(t, blind, "blind", 2), n.held...)
		blind.Host.BootID = ""
		must(t, blind.GC())
		wantNoneOf(t, takeAll(t, n.direct, "after-gc", 2), n.held...)

		// Even without capabilities, an nsid that is gone is proof.
		must(t, n.pods[0].NetNS.Destroy())
		if freed := ctl(t, blind, "gc").Freed; len(freed) != 1 {
			t.Errorf("gc freed %v, want the lease of the pod that is gone", freed)
		}
	}
}
