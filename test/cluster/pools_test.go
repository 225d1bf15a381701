//go:build e2e

package cluster_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
)

var (
	videoSubnets = prefixes("10.50.0.0/16,fd00:50::/56")
	videoPool    = pool("video", fmt.Sprintf(`nodeSelector: app=video, priority: 10,
  subnets: [{cidr: %q, nodeMaskSize: 26}, {cidr: %q, nodeMaskSize: 64}]`, videoSubnets[0], videoSubnets[1]))
)

func (l *life) crossNodes(t *testing.T) {
	for _, node := range l.Nodes {
		agentOf(node).Await(t, "ippool_ipam_routes", 2)
	}
	a, b := l.pods["first-on-"+l.bridged.Name], l.pods["first-on-"+l.bare.Name]
	for family := range 2 {
		must(t, errors.Join(a.Ping(b.Addrs[family]), b.Ping(a.Addrs[family])))
	}
}

func (l *life) video(t *testing.T) {
	l.Kubectl.Apply(t, videoPool)
	l.Kubectl.Run(t, "label", "node", l.bare.Name, "app=video")
	agentOf(l.bare).Await(t, `ippool_ipam_pool_growable{family="IPv4",pool="video"}`, 1)
	l.RouteOutside(t, l.bare, videoSubnets...)

	pod := l.run(t, "video", l.bare)
	must(t, within(pod.Addrs, videoSubnets))
	must(t, within(l.run(t, "unlabelled", l.bridged).Addrs, l.PodCIDRs(t, l.bridged)))
	agentOf(l.bridged).Await(t, "ippool_ipam_routes", 4)
	for _, addr := range pod.Addrs {
		must(t, l.pods["unlabelled"].Ping(addr))
		if got := l.sourceSeenOutside(t, pod, l.OutsideAddrs.For(addr)); got != addr {
			t.Errorf("the outside host saw %s, want the pod's own %s", got, addr)
		}
	}
	must(t, l.pods["veteran"].Ping(l.pods["first-on-"+l.bare.Name].Addrs[0]))

	l.Kubectl.Run(t, "label", "node", l.bare.Name, "app-")
	l.remove(t, "video", "unlabelled")
	l.awaitNoBlocks(t)
}

func (l *life) awaitNoBlocks(t *testing.T) {
	t.Helper()
	await.Until(t, "the agent to return the blocks", func() error {
		if left := l.Kubectl.Run(t, "get", "ipblocks", "-o", "name"); left != "" {
			return errors.New(left)
		}
		return nil
	})
	agentOf(l.bridged).Await(t, "ippool_ipam_routes", 2)
}

func (l *life) sourceSeenOutside(t *testing.T, pod cluster.Pod, outside netip.Addr) netip.Addr {
	t.Helper()
	var listener *net.TCPListener
	must(t, l.Outside.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(outside, 0)))
		return err
	}))
	defer listener.Close()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	_, err := pod.Exec("nc", "-w", "60", outside.String(), strconv.Itoa(int(port)), "-e", "true")
	must(t, errors.Join(err, listener.SetDeadline(time.Now().Add(await.Timeout))))
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	return netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr()
}

func (l *life) offset(t *testing.T) {
	l.Kubectl.Apply(t, `
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: kube-system, name: dns-cache}
spec:
  selector: {matchLabels: {app: dns-cache}}
  template:
    metadata:
      labels: {app: dns-cache}
      annotations: {ippool-ipam.io/offset: "10"}
    spec:
      containers: [{name: idle, image: "`+cluster.BusyboxImage+`", imagePullPolicy: Never}]
`)
	l.Kubectl.Run(t, "-n", "kube-system", "rollout", "status", "daemonset/dns-cache", "--timeout="+await.Timeout.String())
	for _, node := range l.Nodes {
		var want []string
		for _, cidr := range l.PodCIDRs(t, node) {
			addr, _ := alloc.Offset(cidr.Addr(), 10)
			want = append(want, addr.String())
		}
		got := l.Kubectl.Run(t, "-n", "kube-system", "get", "pods", "-l", "app=dns-cache",
			"--field-selector=spec.nodeName="+node.Name, "-o", "jsonpath={.items[*].status.podIPs[*].ip}")
		if !slices.Equal(strings.Fields(got), want) {
			t.Errorf("the pod on %s has %s, want %s", node.Name, got, want)
		}
	}
	l.Kubectl.Run(t, "-n", "kube-system", "delete", "daemonset/dns-cache", "--cascade=foreground")
}

func (l *life) exhaustion(t *testing.T) {
	only, _ := alloc.Offset(l.PodCIDRs(t, l.bridged)[0].Addr(), 200)
	l.Kubectl.Apply(t, pool("tiny", fmt.Sprintf("nodeSelector: kubernetes.io/hostname=%s, priority: 20, subnets: [{cidr: %s/32}]", l.bridged.Name, only)))
	agent := agentOf(l.bridged)
	agent.Await(t, `ippool_ipam_addresses_capacity{family="IPv4",pool="tiny"}`, 1)
	if got := l.run(t, "lucky", l.bridged).Addrs; !slices.Equal(got, []netip.Addr{only}) {
		t.Fatalf("got %v, want only %s", got, only)
	}

	l.CreatePod(t, "unlucky", l.bridged)
	await.Until(t, "the pod's event", func() error {
		events := l.Kubectl.Run(t, "get", "events", "--field-selector=involvedObject.name=unlucky", "-o", "jsonpath={.items[*].message}")
		for _, want := range []string{`pool "tiny"`, `node "` + l.bridged.Name + `"`, "ippoolctl status"} {
			if !strings.Contains(events, want) {
				return fmt.Errorf("no %s in %s", want, events)
			}
		}
		return nil
	})
	if n, err := agent.Value(`ippool_ipam_failures_total{code="100"}`); err != nil || n == 0 {
		t.Errorf("%v failures with code 100 were counted: %v", n, err)
	}
	// Neither the runtime nor the plugin's STATUS may take a full pool for a broken node.
	must(t, l.bridged.NetworkReady(t.Context()))
	l.remove(t, "unlucky", "lucky")
	l.Kubectl.Run(t, "delete", "ippool", "tiny")
	agent.Await(t, `ippool_ipam_addresses_used{family="IPv6",pool="default"}`, 2)
}
