//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
	"github.com/ippool-ipam/ippool-ipam/test/internal/flannel"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A wiring is two nodes on a LAN, and a pool with retain for them and
// the namespace db. Several share a cluster, each with addresses of its own.
type wiring struct {
	*controlplane.ControlPlane
	name    string
	nodes   [2]*wiredNode
	flannel flannel.Network
	subnets []netip.Prefix
	// outside is on the LAN, and no part of the cluster.
	outside      *nstest.NetNS
	outsideAddrs nstest.Addrs
}

type wiredNode struct {
	flannel.Node
	name    string
	network cnitest.Network
	agent   *daemon.Daemon
}

type wiredPod struct {
	cnitest.Pod
	addrs []netip.Addr
	node  *wiredNode
}

func TestRetainedAddressesCarryTraffic(t *testing.T) {
	lan := nstest.NewLAN(t)
	cp := controlplane.StartAt(t, netip.AddrPortFrom(lan.Sandbox.IPv4, 0))
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.ApplySource(t, "conf/rbac")
	nstest.NFT.Select(t)
	const defaultRoutes = `"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]`

	for i, c := range []struct {
		name string
		// bits is the size of the IPv4 subnet. A podCIDR is a /24.
		bits int
		// plugin has IPAM where the ipam keys go. It is empty for flannel.
		plugin string
		run    func(*wiring, *testing.T)
	}{
		{"ptp", 22, `"type": "ptp", "ipMasq": true, "ipam": {IPAM, ` + defaultRoutes + `}`, (*wiring).testRouted},
		{"bridge", 22, `"type": "bridge", "isGateway": true, "ipMasq": true, "hairpinMode": true, "ipam": {IPAM, ` + defaultRoutes + `}`, (*wiring).testRouted},
		{"vxlan", 22, "", (*wiring).testRouted},
		{"host-gw", 26, "", (*wiring).testRouted},
		{"plain-bridge", 24, `"type": "bridge", "ipam": {IPAM}`, (*wiring).testFlat},
		{"macvlan", 24, `"type": "macvlan", "master": "eth0", "ipam": {IPAM}`, (*wiring).testFlat},
	} {
		w := newWiring(t, cp, lan, c.name, i, c.bits)
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for _, node := range w.nodes {
				w.install(t, node, c.plugin)
			}
			c.run(w, t)
		})
	}
}

func newWiring(t *testing.T, cp *controlplane.ControlPlane, lan *nstest.LAN, name string, index, bits int) *wiring {
	t.Helper()
	prefix := func(format string, args ...any) netip.Prefix {
		return netip.MustParsePrefix(fmt.Sprintf(format, args...))
	}
	w := &wiring{ControlPlane: cp, name: name, outside: nstest.NewNetNS(t)}
	w.outsideAddrs = lan.Join(t, w.outside)
	w.subnets = []netip.Prefix{prefix("10.%d.0.0/%d", 60+index, bits), prefix("fd00:6%d::/64", index)}
	w.flannel.Subnets = []netip.Prefix{prefix("10.%d.0.0/16", 200+index), prefix("fd00:20%d::/56", index)}
	for i := range w.nodes {
		node := &wiredNode{name: fmt.Sprint(name, "-", i), Node: flannel.Node{NetNS: newNetNSWithoutDAD(t), IPTables: nstest.NFT}}
		node.Addrs = lan.Join(t, node.NetNS)
		node.PodCIDRs = []netip.Prefix{prefix("10.%d.%d.0/24", 200+index, i), prefix("fd00:20%d:0:%d::/64", index, i)}
		w.nodes[i], w.flannel.Nodes = node, append(w.flannel.Nodes, node.Node)
	}
	return w
}

// newNetNSWithoutDAD spares each new IPv6 address a wait of a second or two.
func newNetNSWithoutDAD(t *testing.T) *nstest.NetNS {
	t.Helper()
	ns := nstest.NewNetNS(t)
	must(t, ns.Do(func() error { return os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0o600) }))
	return ns
}

func (w *wiring) install(t *testing.T, node *wiredNode, plugin string) {
	t.Helper()
	w.Kubectl.Apply(t, nodeManifest(node.name, "wiring: "+w.name, node.PodCIDRs[0].String(), node.PodCIDRs[1].String()))
	h := newHostTree(t)
	keys := strings.Trim(ipamObject(w.KubeletKubeconfig(t, node.name), h.dataDir, `"timeout": "100s"`, `"resyncPeriod": "0s"`,
		fmt.Sprintf(`"podSubnet": "%s,%s"`, w.flannel.Subnets[0], w.flannel.Subnets[1])), "{}")
	conflist := func(plugin string) string {
		return fmt.Sprintf(`{"cniVersion": "0.4.0", "name": %q, "plugins": [{%s}]}`, w.name, plugin)
	}
	called := strings.Replace(plugin, "IPAM", keys, 1)
	onDisk := called
	if plugin == "" {
		w.flannel.Start(t, node.Node)
		called, onDisk = w.flannel.Delegate(node.Node, keys), `"type": "flannel", "ipam": {`+keys+`}`
	}
	node.network = cnitest.NewNetwork(t, conflist(called))
	node.network.Host.NetNS = node.NetNS

	must(t, binaries.Copy(filepath.Join(h.binDir, binaries.Plugin), binaries.Path(t, binaries.Plugin)))
	h.write(t, podsConflist, conflist(onDisk))
	node.agent = daemon.New(t, "agent on "+node.name, binaries.Path(t, binaries.Ctl), "agent", "--conf-dir", h.confDir, "--listen", "127.0.0.1:0",
		"--server", w.URL, "--service-account-dir", agentAccount(t, w.ControlPlane, node.name).Dir)
	node.agent.Launch = func(cmd *exec.Cmd) error { return node.NetNS.Do(cmd.Start) }
}

// applyPool takes the keys that each subnet has beside its cidr.
func (w *wiring) applyPool(t *testing.T, more4, more6 string) {
	t.Helper()
	w.Kubectl.Apply(t, poolManifest(w.name, fmt.Sprintf(`nodeSelector: wiring=%s, namespaces: [db], priority: 1, retain: 1h, subnets: [{cidr: %s, %s}, {cidr: "%s", %s}]`,
		w.name, w.subnets[0], more4, w.subnets[1], more6)))
}

// deletePool waits for the API server's cache, from which the plugin lists pools.
func (w *wiring) deletePool(t *testing.T) {
	t.Helper()
	w.Kubectl.Run(t, "delete", "ippool", w.name)
	await.Until(t, "the pool to leave the cache", func() error {
		out, err := w.Kubectl.Try("get", "--raw=/apis/ippool-ipam.io/v1alpha1/ippools?resourceVersion=0")
		if strings.Contains(out, fmt.Sprintf(`"name":%q`, w.name)) {
			return errors.New("it is still listed")
		}
		return err
	})
}

// start runs a pod of db that asks for the host of that number in each subnet,
// wrapping round in a small one. With no host, it runs an ordinary pod.
func (w *wiring) start(t *testing.T, node *wiredNode, host int) wiredPod {
	t.Helper()
	pod := cnitest.Pod{NetNS: newNetNSWithoutDAD(t)}
	pod.ID = filepath.Base(pod.NetNS.Path)
	namespace := "default"
	if host > 0 {
		ip4, ip6 := w.subnets[0].Addr(), w.subnets[1].Addr()
		for range host % (1<<(32-w.subnets[0].Bits()) - 2) {
			ip4, ip6 = ip4.Next(), ip6.Next()
		}
		namespace, pod.Args = "db", [][2]string{{"IP", ip4.String() + "," + ip6.String()}}
	}
	pod = pod.Named(namespace, fmt.Sprint("pod", host), pod.ID)
	result, err := node.network.Add(pod)
	must(t, err)
	must(t, node.network.Check(pod))
	pod.NetNS.TrustNeighbours(t, "eth0")
	return wiredPod{pod, result.Addrs(), node}
}

// addAgain repeats the pod's ADD with no DEL. It moves the pod to a new namespace,
// as the plugin refuses an interface that exists, and bridge makes that first.
func (p *wiredPod) addAgain(t *testing.T) cnitest.Result {
	t.Helper()
	must(t, p.NetNS.Do(func() error { return netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}) }))
	p.NetNS = newNetNSWithoutDAD(t)
	result, err := p.node.network.Add(p.Pod)
	must(t, err)
	return result
}

func (p wiredPod) stop(t *testing.T) {
	t.Helper()
	must(t, p.node.network.Del(p.Pod))
}

// wantNoRedirects checks that nothing tells the pod to bypass its gateway on the way to dst.
func (p wiredPod) wantNoRedirects(t *testing.T, dst netip.Addr) {
	t.Helper()
	// NAT drops the redirect for a flow's first packet, and the next is due 40 ms later.
	for began := time.Now(); time.Since(began) < 200*time.Millisecond; {
		must(t, p.NetNS.Ping(dst))
	}
	var counters []byte
	must(t, p.NetNS.Do(func() (err error) {
		counters, err = os.ReadFile("/proc/thread-self/net/snmp")
		return err
	}))
	// Each protocol has a line of names, and then one of as many values.
	words := strings.Fields(string(counters))
	words = words[slices.Index(words, "Icmp:")+1:]
	values := words[slices.Index(words, "Icmp:")+1:]
	if got := values[slices.Index(words, "InRedirects")]; got != "0" {
		t.Errorf("the pod at %v got %s redirects", p.addrs, got)
	}
}

// awaitSource waits until a connection reaches a server's address, and comes from want.
func awaitSource(t *testing.T, client, server *nstest.NetNS, dst, want netip.Addr) {
	t.Helper()
	await.Until(t, fmt.Sprintf("a connection from %s to %s", want, dst), func() error {
		got, err := client.SourceSeenBy(server, netip.AddrPortFrom(dst, nstest.ServerPort))
		if err == nil && got != want {
			return fmt.Errorf("it came from %s", got)
		}
		return err
	})
}

// awaitTrueSources tries the last pod first, before it has spoken and so announced itself.
func awaitTrueSources(t *testing.T, pods ...wiredPod) {
	t.Helper()
	for _, to := range slices.Backward(pods) {
		for _, from := range pods {
			for family, dst := range to.addrs {
				awaitSource(t, from.NetNS, to.NetNS, dst, from.addrs[family])
			}
		}
	}
}

func (w *wiring) testRouted(t *testing.T) {
	a, b := w.nodes[0], w.nodes[1]
	w.applyPool(t, "", "")
	for i, node := range w.nodes {
		node.agent.Start(t)
		for family, podCIDR := range w.nodes[1-i].PodCIDRs {
			if w.name != "vxlan" {
				nstest.Host{NetNS: node.NetNS}.Route(t, podCIDR, w.nodes[1-i].Addrs)
			}
			if w.name == "vxlan" || w.name == "host-gw" {
				node.IPTables.Run(t, node.NetNS, w.subnets[family].Addr(), "-P FORWARD DROP")
			}
		}
	}
	// In a /22, mover has what ends a /24 for neighbour, and far is in another /24.
	const near, moves, distant = 260, 511, 768
	neighbour, old, far := w.start(t, a, near), w.start(t, a, 0), w.start(t, b, distant)
	if w.name != "ptp" {
		a.NetNS.TrustNeighbours(t, "cni0")
	}
	mover := w.start(t, a, moves)
	neighbour.wantNoRedirects(t, mover.addrs[0])
	awaitTrueSources(t, neighbour, old, far, mover)
	for _, node := range []*wiredNode{a, b} {
		mover.stop(t)
		mover = w.start(t, node, moves)
		awaitTrueSources(t, neighbour, old, far, mover)
	}

	// It comes back while the agent there, which left a route to its last node, is down.
	a.agent.Kill(t)
	mover.stop(t)
	mover = w.start(t, a, moves)
	awaitTrueSources(t, neighbour, old, mover)
	a.agent.Start(t)
	a.awaitRoutesWithin(t, w.subnets, far.addrs)
	awaitTrueSources(t, neighbour, old, far, mover)

	for family, addr := range mover.addrs {
		must(t, a.NetNS.Ping(addr)) // As kubelet's probes go.
		awaitSource(t, mover.NetNS, w.outside, w.outsideAddrs.For(addr), a.Addrs.For(addr))
		if w.name != "ptp" {
			w.wantHairpin(t, mover, family)
		}
	}
	w.Kubectl.Run(t, "patch", "ippool", w.name, "--type=merge", "-p", `{"spec": {"masquerade": false}}`)
	for family, addr := range mover.addrs {
		nstest.Host{NetNS: w.outside}.Route(t, w.subnets[family], a.Addrs)
		awaitSource(t, mover.NetNS, w.outside, w.outsideAddrs.For(addr), addr)
	}
	far.stop(t)
	a.awaitRoutesWithin(t, w.subnets, nil)

	before := mover.addAgain(t)
	w.deletePool(t)
	if after := mover.addAgain(t); after.String() != before.String() || fmt.Sprint(after.Routes) != fmt.Sprint(before.Routes) {
		t.Errorf("without the pool, a repeated ADD gave %s and %v, want %s and %v", after, after.Routes, before, before.Routes)
	}
}

// wantHairpin has a pod reach itself as through a Service under IPVS, which
// masquerades that without a mark.
func (w *wiring) wantHairpin(t *testing.T, pod wiredPod, family int) {
	t.Helper()
	addr, service := pod.addrs[family], []string{"10.96.0.10", "fd00:96::10"}[family]
	pod.node.IPTables.Run(t, pod.node.NetNS, addr, fmt.Sprintf("-t nat -A PREROUTING -d %s -j DNAT --to-destination %s", service, addr))
	pod.node.IPTables.Run(t, pod.node.NetNS, addr, fmt.Sprintf("-t nat -I POSTROUTING -s %s -d %[1]s -j MASQUERADE", addr))
	awaitSource(t, pod.NetNS, pod.NetNS, netip.MustParseAddr(service), w.subnets[family].Addr().Next())
}

// awaitRoutesWithin waits until want are all that the agent routes of some subnets.
func (n *wiredNode) awaitRoutesWithin(t *testing.T, subnets []netip.Prefix, want []netip.Addr) {
	t.Helper()
	await.Until(t, "the routes of "+n.name, func() error {
		return n.NetNS.Do(func() error {
			routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: bridge.RouteProtocol}, netlink.RT_FILTER_PROTOCOL)
			var got []netip.Addr
			for _, r := range routes {
				if ip := netip.MustParseAddr(r.Dst.IP.String()); subnets[0].Contains(ip) || subnets[1].Contains(ip) {
					got = append(got, ip)
				}
			}
			if err == nil && !slices.Equal(got, want) {
				return fmt.Errorf("they lead to %v, want %v", got, want)
			}
			return err
		})
	})
}

// testFlat runs no agent, and makes the outside host the segment's router.
func (w *wiring) testFlat(t *testing.T) {
	gateways := []netip.Addr{w.subnets[0].Addr().Next(), w.subnets[1].Addr().Next()}
	w.applyPool(t, fmt.Sprint("gateway: ", gateways[0]), fmt.Sprintf("gateway: %q", gateways[1]))
	for family, subnet := range w.subnets {
		w.outside.AddAddress(t, netip.PrefixFrom(gateways[family], subnet.Bits()))
	}
	w.outside.TrustNeighbours(t, "eth0")
	if w.name == "plain-bridge" {
		for _, node := range w.nodes {
			node.bridgeToLAN(t)
		}
	}
	router, neighbour := wiredPod{Pod: cnitest.Pod{NetNS: w.outside}, addrs: gateways}, w.start(t, w.nodes[0], 8)
	for _, node := range []*wiredNode{w.nodes[0], w.nodes[0], w.nodes[1]} {
		mover := w.start(t, node, 9)
		awaitTrueSources(t, router, neighbour, mover)
		mover.stop(t)
	}

	w.deletePool(t)
	neighbour.addAgain(t)
	awaitTrueSources(t, router, neighbour)
}

// bridgeToLAN makes eth0 a port of cni0, which takes over the node's IPv4 address.
func (n *wiredNode) bridgeToLAN(t *testing.T) {
	t.Helper()
	must(t, n.NetNS.Do(func() error {
		br := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
		eth0, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		br.Name, br.HardwareAddr, br.Flags = "cni0", eth0.Attrs().HardwareAddr, net.FlagUp
		addr := &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(n.Addrs.IPv4, 24))}
		return errors.Join(netlink.LinkAdd(br), netlink.LinkSetMaster(eth0, br), netlink.AddrDel(eth0, addr), netlink.AddrAdd(br, &netlink.Addr{IPNet: addr.IPNet}))
	}))
}
