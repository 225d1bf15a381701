//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
)

var controllerRBAC sync.Once

// startController runs a replica behind the proxy, with the permissions of
// conf/rbac/controller.
func (s testbed) startController(t *testing.T, flags ...string) *daemon.Daemon {
	t.Helper()
	controllerRBAC.Do(func() { s.Kubectl.ApplySource(t, "conf/rbac/controller") })
	kubeconfig := s.proxy.UserKubeconfig(t, controllerUser)
	d := daemon.New(t, "controller", append([]string{binaries.Path(t, binaries.Ctl), "controller", "--kubeconfig=" + kubeconfig, "--health-address="}, flags...)...)
	d.Start(t)
	return d
}

func (s testbed) awaitPodCIDRs(t *testing.T, name string) []netip.Prefix {
	t.Helper()
	await.Until(t, "podCIDRs of "+name, func() error {
		if len(s.node(t, name).PodCIDRs) == 0 {
			return errors.New("there are none")
		}
		return nil
	})
	node, err := s.node(t, name).Parse()
	must(t, err)
	return node.PodCIDRs
}

// awaitServed waits until every Node has podCIDRs and those are exactly the
// podCIDR blocks. It checks that no two blocks overlap, and returns the podCIDRs.
func (s testbed) awaitServed(t *testing.T) map[string][]netip.Prefix {
	t.Helper()
	var podCIDRs map[string][]netip.Prefix
	await.Within(t, 3*await.Timeout, "every Node to be served", func() error {
		nodes, err := s.admin.Nodes(t.Context())
		must(t, err)
		podCIDRs = map[string][]netip.Prefix{}
		wanted := map[cluster.Block]bool{}
		for _, n := range nodes {
			parsed, err := n.Parse()
			if err != nil || len(parsed.PodCIDRs) == 0 {
				return fmt.Errorf("node %s has the podCIDRs %q", n.Name, n.PodCIDRs)
			}
			podCIDRs[n.Name] = parsed.PodCIDRs
			for _, cidr := range parsed.PodCIDRs {
				wanted[cluster.Block{CIDR: cidr, Node: n.Name, NodeUID: n.UID}] = true
			}
		}
		recorded := slices.DeleteFunc(s.blocks(t), func(b cluster.Block) bool { return !b.PodCIDR })
		for _, b := range recorded {
			if !wanted[cluster.Block{CIDR: b.CIDR, Node: b.Node, NodeUID: b.NodeUID}] {
				return fmt.Errorf("block %s of node %s is no podCIDR", b.CIDR, b.Node)
			}
		}
		if len(recorded) != len(wanted) {
			return fmt.Errorf("%d podCIDRs have %d blocks", len(wanted), len(recorded))
		}
		return nil
	})
	wantDisjoint(t, block.CIDRs(s.blocks(t)))
	return podCIDRs
}

// awaitOutput waits until what a kubectl command prints has want in it.
func (s testbed) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	await.Until(t, "kubectl "+strings.Join(args, " "), func() error {
		if got := strings.Join(strings.Fields(s.Kubectl.Run(t, args...)), " "); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in %q", want, got)
		}
		return nil
	})
}

func (s testbed) awaitEvent(t *testing.T, node, mention string) {
	t.Helper()
	s.awaitOutput(t, mention, "describe", "node", node)
}

func TestControllerServes1000Nodes(t *testing.T) {
	s := newTestbed(t, poolManifest("base", `subnets: [{cidr: 10.0.0.0/15, nodeMaskSize: 24}]`)+
		poolManifest("video", `nodeSelector: group=video, priority: 10, subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26}]`)+
		poolManifest("dual", `nodeSelector: group=dual, priority: 10, subnets: [{cidr: 10.60.0.0/16, nodeMaskSize: 25}, {cidr: "fd00:60::/52", nodeMaskSize: 64}]`))
	groupOf := s.createNodes(t, 1000, "other", "video", "dual")
	controller := s.startController(t)
	start := time.Now()
	await.Within(t, 3*await.Timeout, "the controller", func() error {
		if served := strings.Count(controller.Log(t), "assigned podCIDRs"); served < len(groupOf) {
			return fmt.Errorf("it has served %d Nodes", served)
		}
		return nil
	})
	verbs := s.blockVerbs()
	t.Logf("1,000 Nodes in %v, with %d list pages, %d creates and %d deletes", time.Since(start).Round(100*time.Millisecond),
		strings.Count(verbs, "list"), strings.Count(verbs, "create"), strings.Count(verbs, "delete"))
	if got := strings.Count(verbs, "list"); got > 10 {
		t.Errorf("got %d list pages, want only those that start the watch", got)
	}

	for name, cidrs := range s.awaitServed(t) {
		switch groupOf[name] {
		case "other":
			wantInside(t, cidrs[0], "10.0.0.0/15", 24)
		case "video":
			wantInside(t, cidrs[0], "10.50.0.0/16", 26)
		case "dual":
			wantInside(t, cidrs[0], "10.60.0.0/16", 25)
			wantInside(t, cidrs[len(cidrs)-1], "fd00:60::/52", 64)
		}
	}
}

func TestControllerReplicasSurviveFaultsAndRestarts(t *testing.T) {
	// Any 120 blocks fit, but with most of the room taken the replicas collide.
	s := newTestbed(t, poolManifest("large", `nodeSelector: group=large, subnets: [{cidr: 10.50.0.0/18, nodeMaskSize: 25}, {cidr: "fd00:50::/56", nodeMaskSize: 64}]`)+
		poolManifest("small", `nodeSelector: group=small, subnets: [{cidr: 10.50.0.0/18, nodeMaskSize: 27}]`))
	random, writes := rand.New(rand.NewPCG(5, 2)), make(chan struct{}, 1<<16)
	faults := []controlplane.Fault{
		controlplane.Refuse(http.StatusConflict),
		controlplane.Refuse(http.StatusTooManyRequests),
		controlplane.AfterEffect(controlplane.Refuse(http.StatusGatewayTimeout)),
	}
	s.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if r.Method == http.MethodGet {
			return nil
		}
		writes <- struct{}{}
		if random.IntN(10) > 0 {
			return nil
		}
		return faults[random.IntN(len(faults))]
	})
	// One replica's options differ, as in a rolling update, so the two choose differently.
	replicas := []*daemon.Daemon{s.startController(t), s.startController(t, "--service-subnet=fd00:50::/58")}
	s.createNodes(t, 120, "large", "small")

	// The Nodes take at least 480 writes, so all these deaths fall in the midst of it.
	for i := range 8 {
		for range 50 {
			select {
			case <-writes:
			case <-time.After(await.Timeout):
				t.Fatal("the replicas have stopped writing")
			}
		}
		replicas[i%2].Kill(t)
		replicas[i%2].Start(t)
	}
	s.proxy.InjectAll(nil)
	s.awaitServed(t)
}

func TestControllerKeepsClearOfWhatIsThere(t *testing.T) {
	s := newTestbed(t, nodeManifest("old", "", "10.50.0.0/25")+nodeManifest("extra", "", "10.244.0.0/24")+nodeManifest("new", "")+
		poolManifest("p", `subnets: [{cidr: 10.50.0.0/22, nodeMaskSize: 24}]`))
	s.claimFor(t, "extra", "p", netip.MustParsePrefix("10.50.1.0/24"))
	s.startController(t, "--service-subnet=10.50.2.0/26")
	if got := s.awaitServed(t)["new"]; len(got) != 1 || got[0].String() != "10.50.3.0/24" {
		t.Fatalf("got %v, want the only free block, 10.50.3.0/24", got)
	}
	// It is a podCIDR in every respect, with a static band.
	wantAdd(t, s.claimant(t, "new", alwaysFresh...).Plugin, "p", "10.50.3.17/24")

	// A plugin sees no other Node, so the old podCIDR must have become a block.
	s.Kubectl.Apply(t, poolManifest("inside-old", `nodeSelector: app=x, priority: 1, subnets: [{cidr: 10.50.0.0/26, nodeMaskSize: 28}]`))
	s.Kubectl.Run(t, "label", "node", "new", "app=x")
	wantRefusal(t, s.claimant(t, "new", alwaysFresh...).Plugin, "p", errcode.Exhausted, "no free /28 block")

	s.Kubectl.Apply(t, nodeManifest("intruder", "", "10.50.1.0/24"))
	s.awaitEvent(t, "intruder", `overlaps block 10.50.1.0/24 of node "extra"`)
}

func TestControllerSaysWhyANodeWaits(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "app: video")+nodeManifest("b", "")+
		poolManifest("video", `nodeSelector: app=video, subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 24}, {cidr: "fd00:50::/64", nodeMaskSize: 64}]`))
	s.startController(t)
	s.awaitEvent(t, "b", "no IPPool matches the node")
	s.awaitPodCIDRs(t, "a")

	s.Kubectl.Run(t, "label", "node", "b", "app=video")
	s.awaitEvent(t, "b", `subnet fd00:50::/64 of pool "video" has no free /64 block`)
	s.wantBlocks(t, "b")

	s.Kubectl.Run(t, "delete", "node", "a")
	if got := s.awaitServed(t)["b"]; len(got) != 2 {
		t.Errorf("got %v, want both families", got)
	}
	uid := s.node(t, "b").UID
	if got := s.Kubectl.Run(t, "get", "events", "--field-selector=involvedObject.uid="+uid, "-o", "name"); len(strings.Fields(got)) != 2 {
		t.Errorf("two reasons made these Events:\n%s", got)
	}
}

func TestControllerKeepsStatusOnly(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "app: video", "10.244.0.0/24")+nodeManifest("b", "app: video")+nodeManifest("c", "")+
		poolManifest("video", `nodeSelector: app=video, priority: 10, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 26}]`)+
		poolManifest("broken", `nodeSelector: app=none, subnets: [{cidr: 10.60.0.0/24, exclude: [10.60.0.9-10.60.0.1]}]`))
	s.startController(t, "--status-only")
	s.awaitOutput(t, "10.50.0.0/24 2 0 244 Available 0 4 True app=video", "get", "ippools.ippool-ipam.io", "video", "-o", "wide")
	s.awaitOutput(t, "10.60.0.0/24 0 0 0 Broken 0 0 False", "get", "ippools.ippool-ipam.io", "broken", "-o", "wide")
	s.awaitOutput(t, "spec.subnets[0].exclude[0]", "describe", "ippools.ippool-ipam.io", "broken")

	block := s.claimant(t, "a", alwaysFresh...).blockOf(t, "p")
	s.awaitOutput(t, "10.50.0.0/24 2 0 244 Available 1 4 True", "get", "ippools.ippool-ipam.io", "video", "-o", "wide")
	s.wantBlocks(t, "a", block)
	if got := s.node(t, "b").PodCIDRs; len(got) > 0 {
		t.Errorf("node b was given %v", got)
	}
}

func TestControllerIsReadyOnceItHasReadTheCluster(t *testing.T) {
	s := newTestbed(t, "")
	s.proxy.InjectAll(controlplane.Refuse(http.StatusForbidden))
	controller := s.startController(t, "--health-address=127.0.0.1:9766")
	answers := func(path string, want int) func() error {
		return func() error {
			response, err := http.Get("http://127.0.0.1:9766" + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != want {
				return fmt.Errorf("%s: got %s, want %d", path, response.Status, want)
			}
			return nil
		}
	}
	controller.Await(t, answers("/healthz", http.StatusOK))
	must(t, answers("/readyz", http.StatusServiceUnavailable)())
	s.proxy.InjectAll(nil)
	controller.Await(t, answers("/readyz", http.StatusOK))
}

func TestControllerKeepsPodCIDRsOutOfTheServiceCIDRs(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+poolManifest("p", `subnets: [{cidr: 10.96.0.0/16, nodeMaskSize: 24},
  {cidr: 10.30.0.0/16, nodeMaskSize: 24}, {cidr: 10.40.0.0/16, nodeMaskSize: 24}]`))
	// The first subnet has the cluster's ServiceCIDR, and the nodes are told to avoid the second.
	s.Kubectl.Apply(t, `{apiVersion: apps/v1, kind: DaemonSet,
  metadata: {namespace: kube-system, name: with-services, labels: {app.kubernetes.io/name: ippool-ipam}},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {
    initContainers: [{name: install, image: a, args: [install, --set=serviceSubnet=10.30.0.0/16]}], containers: [{name: agent, image: a}]}}}}`)
	defer s.Kubectl.Run(t, "delete", "daemonset", "--namespace=kube-system", "with-services")
	s.startController(t)
	wantInside(t, s.awaitPodCIDRs(t, "a")[0], "10.40.0.0/16", 24)
}
