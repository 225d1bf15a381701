//go:build e2e

package upgrade_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// runningPods are pods that have their addresses set, by address.
type runningPods map[netip.Addr]cnitest.Pod

// start fails if the new pod gets a running one's address.
func (pods runningPods) start(t *testing.T, plugin cnitest.Plugin, request ...[2]string) netip.Addr {
	t.Helper()
	pod := cnitest.NewPod(t, "")
	pod.ID, pod.Args = filepath.Base(pod.NetNS.Path), request
	result, err := plugin.Add(pod)
	must(t, err)
	ip := result.Addrs()[0]
	if _, taken := pods[ip]; taken {
		t.Fatalf("%s was given to a second pod", ip)
	}
	pods[ip] = pod
	must(t, pod.NetNS.Do(func() error {
		link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}
		return errors.Join(netlink.LinkAdd(link), netlink.AddrAdd(link, &netlink.Addr{IPNet: &result.IPs[0].Address}))
	}))
	return ip
}

func TestNeitherReleaseReissuesARecoveredAddress(t *testing.T) {
	first, today := builds(t)
	pods, dataDir := runningPods{}, t.TempDir()
	const fiveAddresses = `"subnet": "10.1.0.0/29"`
	old, current := first.on("pods", dataDir, fiveAddresses), today.on("pods", dataDir, fiveAddresses)
	host := nstest.Host{NetNS: nstest.NewNetNS(t)}
	old.Host, current.Host = host, host
	lost := pods.start(t, current)
	pods.start(t, old)
	must(t, os.RemoveAll(dataDir))

	// The first release makes the new store. It knows of no running pod, so it is told which address to give.
	pods.start(t, old, [2]string{"IP", "10.1.0.6"})
	pods.start(t, current)
	pods.start(t, old)
	_, err := old.Call("GC", cnitest.Pod{})
	must(t, err)
	_, err = old.Add(cnitest.Pod{ID: "extra"})
	cnitest.WantError(t, err, codeExhausted)

	must(t, pods[lost].NetNS.Destroy())
	delete(pods, lost)
	pods.start(t, old)
}

func TestFirstReleaseFreesTheLargestLeases(t *testing.T) {
	first, today := builds(t)
	var sets []string
	for i := range 32 {
		sets = append(sets, fmt.Sprintf(`[{"subnet": "fd00:%x::/124"}]`, i+1))
	}
	dataDir, name, ranges := t.TempDir(), strings.Repeat("n", 253), `"ranges": [`+strings.Join(sets, ",")+`]`
	old, current := first.on(name, dataDir, ranges), today.on(name, dataDir, ranges)
	host := nstest.Host{NetNS: nstest.NewNetNS(t)}
	old.Host, current.Host = host, host
	pod := func(i int) cnitest.Pod { return cnitest.Pod{ID: fmt.Sprintf("%0256d", i)}.Named(name, name, name) }
	const room = 14
	for i := range room {
		_, err := current.Add(pod(i))
		must(t, err)
	}
	_, err := old.Add(pod(room))
	cnitest.WantError(t, err, codeExhausted)
	must(t, old.Del(pod(0)))
	_, err = old.Add(pod(room))
	must(t, errors.Join(err, current.Check(pod(1)), current.Check(pod(room))))
	if _, err := os.Stat(filepath.Join(dataDir, "_node", "store.damaged")); err == nil {
		t.Error("one release took the other's store for damaged")
	}
}

func dataDirsStopSharingABlock(t *testing.T, cp *controlplane.ControlPlane) {
	apply(t, cp, `---
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: small}, spec: {subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 29}]}}`)
	first, today := builds(t)
	keys := fmt.Sprintf(`"kubeconfig": %q, "podSubnet": "none", "resyncPeriod": "0s", "timeout": "1m"`, cp.KubeletKubeconfig(t, "a"))
	pods, dirOne, dirTwo := runningPods{}, t.TempDir(), t.TempDir()
	one, two := today.on("one", dirOne, keys), today.on("two", dirTwo, keys)

	ofOne := pods.start(t, first.on("one", dirOne, keys))
	awaitCache(t, cp)
	ofTwo := pods.start(t, first.on("two", dirTwo, keys), [2]string{"IP", ofOne.Next().String()})
	shared := netip.PrefixFrom(ofOne, 29).Masked()

	mine := pods.start(t, one)
	if theirs := pods.start(t, two); !shared.Contains(mine) || shared.Contains(theirs) {
		t.Fatalf("the networks gave %s and %s, want only the first in %s", mine, theirs, shared)
	}

	// The first dataDir owns the block. It must keep it for the other's pod, even with no pool or pod of its own there.
	cp.Kubectl.Run(t, "patch", "ippool", "small", "--type=merge", `-p={"spec": {"nodeSelector": "elsewhere"}}`)
	awaitCache(t, cp)
	isKept := func() bool {
		_, err := one.Add(cnitest.Pod{ID: "refused"}) // Even a refused ADD returns empty blocks.
		if err == nil {
			t.Fatal("a pool for other nodes gave an address")
		}
		return strings.Contains(cp.Kubectl.Run(t, "get", "ipblocks", "-o", "jsonpath={..spec.cidr}"), shared.String())
	}
	for _, ip := range []netip.Addr{ofOne, mine} {
		must(t, errors.Join(one.Del(pods[ip]), pods[ip].NetNS.Destroy()))
	}
	if !isKept() {
		t.Fatalf("%s was returned while a pod has %s", shared, ofTwo)
	}
	must(t, errors.Join(two.Del(pods[ofTwo]), pods[ofTwo].NetNS.Destroy()))
	if isKept() {
		t.Errorf("%s is kept although it is empty", shared)
	}
}
