//go:build e2e

package apiserver_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// A routed /30 holds one pod, and a /29 five.
var (
	blocksOfOne  = poolManifest("tiny", `subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 30}]`)
	blocksOfFive = poolManifest("small", `subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 29}]`)
	blocksByApp  = poolManifest("video", `nodeSelector: app=video, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 28}]`) +
		poolManifest("batch", `nodeSelector: app=batch, subnets: [{cidr: 10.60.0.0/24, nodeMaskSize: 28}]`)
)

func TestBlocksAreClaimedOnlyWhenThoseHeldAreFull(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfFive)
	a := s.claimant(t, "a", `"podSubnet": "none"`, `"resyncPeriod": "1h"`, `"timeout": "100s"`)

	first := a.blockOf(t, "p0")
	if got, want := s.blockVerbs(), "probe probe probe create list list"; got != want {
		t.Errorf("a claim made the requests %q, want %q", got, want)
	}
	for i := 1; i < 5; i++ {
		if got := a.blockOf(t, fmt.Sprint("p", i)); got != first {
			t.Fatalf("pod %d is in %s, want %s", i, got, first)
		}
	}
	if got := s.proxy.TakeRequests(); len(got) > 0 {
		t.Errorf("ADDs from a held block made the requests %v", got)
	}
	s.wantBlocks(t, "a", first, a.blockOf(t, "p5"))
	s.wantSettled(t, a)
}

func TestBlocksAreSharedByParallelADDs(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)

	addresses := make([]netip.Prefix, 30)
	var adds errgroup.Group
	for i := range addresses {
		adds.Go(func() error {
			result, err := a.Add(cnitest.Pod{ID: fmt.Sprint("p", i)})
			if err == nil {
				addresses[i] = netip.PrefixFrom(result.Addrs()[0], 32)
			}
			return err
		})
	}
	must(t, adds.Wait())
	wantDisjoint(t, addresses)
	if got := len(s.blocks(t)); got != 6 {
		t.Errorf("30 pods took %d blocks of five, want 6", got)
	}
	s.wantSettled(t, a)
}

func TestBlocksRunOutAndComeBack(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+nodeManifest("b", "")+blocksOfOne)
	a, b := s.claimant(t, "a", alwaysFresh...), s.claimant(t, "b", alwaysFresh...)
	pods := []string{"p0", "p1", "p2", "p3"}
	for _, id := range pods {
		a.blockOf(t, id)
	}
	wantRefusal(t, b.Plugin, "q", errcode.Exhausted, `"tiny"`, "no free /30 block")

	for _, id := range pods {
		must(t, a.Del(cnitest.Pod{ID: id}))
	}
	s.wantBlocks(t, "a", a.blockOf(t, "next"))
	b.blockOf(t, "q")
	s.wantSettled(t, a, b)
}

func TestBlocksStayOutOfThePodAndServiceSubnets(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfOne)
	wantRefusal(t, s.claimant(t, "a").Plugin, "p", errcode.NoPool, "ipam.podSubnet")
	s.wantBlocks(t, "a")

	s.Kubectl.Apply(t, poolManifest("tiny", `subnets: [{cidr: 10.50.0.0/26, nodeMaskSize: 28, exclude: [10.50.0.48/28]}]`))
	a := s.claimant(t, "a", `"podSubnet": "10.50.0.0/28"`, `"serviceSubnet": "10.50.0.16/28"`)
	wantAdd(t, a.Plugin, "p", "10.50.0.34/28")
}

func TestBlocksOfBothFamilies(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+
		poolManifest("dual", `subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 24}, {cidr: "fd00:50::/64", nodeMaskSize: 64}]`))
	a := s.claimant(t, "a", alwaysFresh...)
	wantAdd(t, a.Plugin, "p", "10.50.0.2/24 fd00:50::2/64")
	s.wantSettled(t, a)
}

func TestBlocksFollowARelabelledNode(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "app: video")+blocksByApp)
	a := s.claimant(t, "a", alwaysFresh...)
	old := cnitest.Pod{ID: "old"}
	result, err := a.Add(old)
	must(t, err)
	video := s.blocks(t)[0].CIDR

	s.Kubectl.Run(t, "label", "--overwrite", "node", "a", "app=batch")
	batch := a.blockOf(t, "new")
	wantInside(t, batch, "10.60.0.0/24", 28)
	must(t, a.With("prevResult", result).Check(old))
	s.wantBlocks(t, "a", video, batch)

	must(t, a.Del(old))
	a.blockOf(t, "newer")
	s.wantBlocks(t, "a", batch)
	s.wantSettled(t, a)
}

func TestBlocksBeingReturnedGiveNoAddressToARestartedPod(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "app: video")+blocksByApp)
	a := s.claimant(t, "a", alwaysFresh...)
	pod := cnitest.NewPod(t, "p")
	a.add(t, pod)
	must(t, pod.NetNS.Destroy())

	s.Kubectl.Run(t, "label", "--overwrite", "node", "a", "app=batch")
	s.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if blockVerb(r) != "delete" {
			return nil
		}
		return controlplane.AfterEffect(controlplane.Refuse(http.StatusGatewayTimeout))
	})
	wantRefusal(t, a.Plugin, "q", types.ErrTryAgainLater, "504")
	s.wantBlocks(t, "a")

	restarted := cnitest.NewPod(t, "p")
	_, err := a.Add(restarted)
	cnitest.WantError(t, err, types.ErrTryAgainLater, "504")
	s.proxy.InjectAll(nil)
	wantInside(t, a.add(t, restarted), "10.60.0.0/24", 28)
}

func TestBlocksAfterANodeIsDeletedAndComesBack(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+nodeManifest("b", "")+blocksOfOne)
	a := s.claimant(t, "a", alwaysFresh...)
	inherited, collected, lost, empty := a.blockOf(t, "p0"), a.blockOf(t, "p1"), a.blockOf(t, "p2"), a.blockOf(t, "p3")
	must(t, a.Del(cnitest.Pod{ID: "p3"}))

	s.Kubectl.Run(t, "delete", "node", "a")
	wantRefusal(t, a.Plugin, "p4", types.ErrTryAgainLater, "no such Node")
	// The garbage collector has got half way, and another node has moved in.
	for _, b := range s.blocks(t) {
		if b.CIDR == collected || b.CIDR == lost {
			must(t, s.admin.DeleteBlock(t.Context(), b))
		}
	}
	s.claimFor(t, "b", "tiny", lost)

	s.Kubectl.Apply(t, nodeManifest("a", ""))
	if got := a.blockOf(t, "p4"); got != empty {
		t.Fatalf("the new pod is in %s, want the only free block, %s", got, empty)
	}
	s.wantBlocks(t, "a", inherited, collected, empty)
	for _, b := range s.blocks(t) {
		if b.NodeUID != s.node(t, b.Node).UID {
			t.Errorf("%s still belongs to the deleted Node", b.CIDR)
		}
	}
	if !slices.ContainsFunc(a.entries(t), func(e block.Entry) bool {
		return e.CIDR == lost && e.Phase == block.Conflict && e.Rival.Node == "b"
	}) {
		t.Errorf("no conflict with node b over %s is on record: %+v", lost, a.entries(t))
	}

	must(t, a.Del(cnitest.Pod{ID: "p2"}))
	wantRefusal(t, a.Plugin, "p5", errcode.Exhausted)
	s.wantBlocks(t, "b", lost)
	if got := a.entries(t); len(got) != 3 {
		t.Errorf("the conflict outlasts its pod: %+v", got)
	}
}

func TestBlocksGoWithTheirNode(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.ApplySource(t, "conf/rbac")
	cp.StartControllers(t)
	cp.Kubectl.Apply(t, nodeManifest("a", "")+blocksOfFive)
	_, err := newPlugin(t, cp.KubeletKubeconfig(t, "a"), t.TempDir(), alwaysFresh...).Add(cnitest.Pod{ID: "p"})
	must(t, err)
	block := cp.Kubectl.Run(t, "get", "ipblocks", "-o", "name")

	cp.Kubectl.Run(t, "delete", "node", "a")
	cp.Kubectl.Run(t, "wait", "--for=delete", "--timeout=2m", block)
}

func TestBlocksAreFoundAgainWhenTheRecordIsLost(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)
	first := a.add(t, cnitest.Pod{ID: "p0"})

	must(t, os.Truncate(snapshot.BlocksPath(a.dataDir), 10))
	wantAdd(t, a.Plugin, "p1", netip.PrefixFrom(first.Addr().Next(), first.Bits()).String())
	s.wantSettled(t, a)
}

func TestBlocksThatWereTakenAwayGiveNoMoreAddresses(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+nodeManifest("b", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)
	first := a.blockOf(t, "p0")

	must(t, s.admin.DeleteBlock(t.Context(), s.blocks(t)[0]))
	s.claimFor(t, "b", "small", first)
	s.wantBlocks(t, "a", a.blockOf(t, "p1"))
}

// Such a block vanishes when its last finalizer goes, and any node may then claim it.
func TestBlocksThatWaitForAFinalizerGiveNoAddresses(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)
	removeFinalizers := func() {
		for name := range strings.FieldsSeq(s.Kubectl.Run(t, "get", "ipblocks", "-o", "name")) {
			s.Kubectl.Run(t, "patch", name, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
		}
	}
	t.Cleanup(removeFinalizers) // After a failure, they would hold up the cluster's own cleanup.
	nextAfterDeleting := func(cidr netip.Prefix, id string) netip.Prefix {
		name := "ipblock/" + v1alpha1.BlockName(cidr)
		s.Kubectl.Run(t, "patch", name, "--type=merge", "-p", `{"metadata": {"finalizers": ["example.com/keep"]}}`)
		s.Kubectl.Run(t, "delete", name, "--wait=false")
		next := a.blockOf(t, id)
		if next == cidr {
			t.Fatalf("pod %s is in %s, which is being deleted", id, cidr)
		}
		return next
	}

	empty := a.blockOf(t, "p0")
	must(t, a.Del(cnitest.Pod{ID: "p0"}))
	inUse := nextAfterDeleting(empty, "p1")
	last := nextAfterDeleting(inUse, "p2")
	if last == empty {
		t.Fatalf("the node has taken back %s, which is being deleted", empty)
	}

	removeFinalizers()
	a.blockOf(t, "p3")
	s.wantBlocks(t, "a", inUse, last)
	s.wantSettled(t, a)
}

func TestBlocksOfAnotherNameAreLeftToIt(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+nodeManifest("clone", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)
	first := a.blockOf(t, "p")
	must(t, a.Del(cnitest.Pod{ID: "p"}))

	clone := s.claimant(t, "clone", alwaysFresh...)
	must(t, os.CopyFS(clone.dataDir, os.DirFS(a.dataDir)))
	s.wantBlocks(t, "clone", clone.blockOf(t, "p"))
	s.wantBlocks(t, "a", first)
	s.wantSettled(t, a, clone)
}
