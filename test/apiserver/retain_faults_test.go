//go:build e2e

package apiserver_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const roomy = "retain: 168h, subnets: [{cidr: 10.N.0.0/24}]"

func inNetNS(t *testing.T, pod cnitest.Pod) cnitest.Pod {
	t.Helper()
	pod.NetNS = nstest.NewNetNS(t)
	return pod
}

func retainWaitsForASandboxOnTheSameNode(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	network, old := node.ptp(t, b.name), inNetNS(t, b.statefulPod(t, node))
	ips := addrsOf(t, network, old)

	next := inNetNS(t, b.statefulPod(t, node))
	wantWait(t, network, next, old.ID[:13], node.name, "crictl")
	must(t, network.Del(next))
	// Nor can another data directory, which has no lease on the address, tell that it is free.
	beside := b.pluginOf(t, node.name)
	wantWait(t, beside, next, node.name)
	must(t, beside.GC())
	b.wantAttached(t, node, ips...)

	must(t, old.NetNS.Destroy())
	await.Until(t, "the old sandbox to be proven dead", func() error {
		_, err := network.Add(next)
		return err
	})
	must(t, network.Del(old)) // It comes late, and must not release the new sandbox's address.
	b.wantAttached(t, node, ips...)
}

func retainFinishesADELThatMetAnOutage(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	first, second := b.sandbox("first"), b.sandbox("second")
	addrsOf(t, node, first)
	addrsOf(t, node, second)

	b.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	must(t, node.Check(first))
	must(t, node.Del(first))
	wantWait(t, node, again(first), "API server")
	b.proxy.InjectAll(controlplane.Hang)
	must(t, node.Del(second))

	b.proxy.InjectAll(nil)
	third := b.sandbox("third")
	ips := addrsOf(t, node, third)
	b.awaitAttached(t, node, func() error { _, err := node.Add(third); return err }, ips...)
	b.awaitAttached(t, node, func() error { return node.GC() })

	b.proxy.TakeRequests()
	must(t, node.Del(third))
	must(t, node.GC())
	if requests := b.proxy.TakeRequests(); len(requests) > 0 {
		t.Errorf("with nothing to release, DEL and GC asked for %v", requests)
	}
}

func retainOutlivesADelayedRelease(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	pod := b.sandbox("web")
	ips := addrsOf(t, node, pod)

	var once sync.Once
	delayed := make(chan func() int, 1)
	b.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if r.Method != http.MethodPatch {
			return nil
		}
		return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			body, _ := io.ReadAll(r.Body)
			late := r.Clone(context.WithoutCancel(t.Context()))
			late.Body = io.NopCloser(bytes.NewReader(body))
			once.Do(func() {
				delayed <- func() int {
					answer := httptest.NewRecorder()
					apiserver.ServeHTTP(answer, late)
					return answer.Code
				}
			})
			controlplane.Refuse(http.StatusGatewayTimeout)(w, r, apiserver)
		}
	})
	await.Until(t, "a release to be sent", func() error {
		if err := node.Del(pod); err != nil || len(delayed) == 0 {
			return fmt.Errorf("none was: %w", err)
		}
		return nil
	})
	b.proxy.InjectAll(nil)
	wantAddrs(t, node, pod, ips...) // Even the container's ID is the same, so only the token differs.
	if code := (<-delayed)(); code != http.StatusConflict {
		t.Errorf("the late release got %d, want a conflict", code)
	}
	b.wantAttached(t, node, ips...)
}

func retainGivesAHolderToOneNode(t *testing.T, b retainBed) {
	b.pool(t, "p", dualStack)
	one, two := b.newNode(t, "1"), b.newNode(t, "2")
	// The second node sees no address, and is held at its create until the first has won.
	for name, slow := range map[string]cnitest.Plugin{
		"same-address":  two.Plugin,
		"other-address": two.With("runtimeConfig", map[string][]string{"ips": {b.expand("10.N.0.200")}}),
	} {
		var once sync.Once
		var won cnitest.Result
		var winnerErr error
		done := make(chan struct{})
		b.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
			if r.Method != http.MethodPost || !strings.HasSuffix(r.User, two.name) {
				return nil
			}
			return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
				once.Do(func() {
					won, winnerErr = one.Add(b.sandbox(name))
					close(done)
				})
				apiserver.ServeHTTP(w, r)
			}
		})
		wantWait(t, slow, b.sandbox(name), one.name)
		<-done
		must(t, winnerErr)
		if own := slices.DeleteFunc(b.addresses(t), func(r cluster.Retained) bool { return r.Holder.Name != name }); len(own) != len(won.IPs) {
			t.Errorf("%s: the holder has %v, want only %s", name, own, won)
		}
		b.wantAttached(t, two)
	}
}

func retainSurvivesAKillAtEachRequest(t *testing.T, b retainBed) {
	b.pool(t, "p", dualStack)
	node := b.newNode(t, "1")
	for at := 1; ; at++ {
		id, seen := fmt.Sprint("killed-at-", at), 0
		b.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
			if !isAboutAddresses(r) {
				return nil
			}
			if seen++; seen != at {
				return nil
			}
			return controlplane.AfterEffect(func(http.ResponseWriter, *http.Request, http.Handler) { node.kill() })
		})
		err := node.addMortally(id)
		b.proxy.InjectAll(nil)
		// The runtime either repeats the ADD, or forgets the sandbox.
		if pod := (cnitest.Pod{ID: id}); at%2 == 0 {
			b.wantAttached(t, node, addrsOf(t, node, pod)...)
		}
		b.awaitAttached(t, node, func() error { return node.GC() })
		if err == nil && at < 10 {
			t.Fatalf("an ADD got through with only %d requests", at-1)
		}
		if err == nil {
			return
		}
	}
}

func retainReleasesNothingLiveAfterAWipe(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	network := node.ptp(t, b.name)
	stays, deleted, dies := inNetNS(t, b.sandbox("stays")), inNetNS(t, b.sandbox("deleted")), inNetNS(t, b.sandbox("dies"))
	kept, gone, lost := addrsOf(t, network, stays), addrsOf(t, network, deleted), addrsOf(t, network, dies)
	must(t, os.RemoveAll(node.dataDir))

	blind := node.Plugin
	blind.Host.NoCapabilities = true
	must(t, blind.GC())
	wantWait(t, blind, b.sandbox("stays"), node.name)
	b.wantAttached(t, node, slices.Concat(kept, gone, lost)...)

	b.awaitAttached(t, node, func() error { return network.Del(deleted) }, slices.Concat(kept, lost)...)
	wantWait(t, node, b.sandbox("stays"), node.name)
	must(t, dies.NetNS.Destroy())
	b.awaitAttached(t, node, func() error { return node.GC(stays) }, kept...)
}

func retainTellsARebootFromAClone(t *testing.T, b retainBed) {
	const before, after = "00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"
	b.pool(t, "p", roomy)
	b.register(t, b.name, before)
	node := b.pluginOf(t, b.name)
	node.Host.BootID = before
	db, web := b.statefulPod(t, node), b.sandbox("web")
	dbs, webs := addrsOf(t, node, db), addrsOf(t, node, web)

	// While the Node reports the old boot, this may be a copy of its disk.
	node.Host.BootID = after
	must(t, node.Del(web))
	wantWait(t, node, db, "boot ID")
	b.wantAttached(t, node, dbs[0], webs[0])

	// The machine registers again, so the Node has another UID too.
	must(t, b.admin.Do(t.Context(), kube.Request{Verb: "delete", Resource: kube.Nodes, Name: node.name}, nil))
	b.register(t, node.name, after)
	db = b.statefulPod(t, node)
	wantAddrs(t, node, db, dbs...)
	b.awaitAttached(t, node, func() error { return node.GC(db) }, dbs...)
	for _, r := range b.addresses(t) {
		if r.IsAttached() && r.Attachment.NodeUID != b.node(t, node.name).UID {
			t.Errorf("%s is attached to the earlier Node", r.IP)
		}
	}
}

func (b retainBed) detachAll(t *testing.T) {
	t.Helper()
	for _, r := range b.addresses(t) {
		_, err := b.admin.UpdateRetained(t.Context(), r.Detached(time.Now()))
		must(t, err)
	}
}

func retainNoticesAnAddressThatWasTakenAway(t *testing.T, b retainBed) {
	b.pool(t, "p", oneAddress)
	one, two := b.newNode(t, "1"), b.newNode(t, "2")
	pod := b.sandbox("web")
	ips := addrsOf(t, one, pod)
	b.detachAll(t)

	await.Until(t, "CHECK to fail", func() error {
		err := one.Check(pod)
		if err == nil {
			return errors.New("it passes")
		}
		cnitest.WantError(t, err, errcode.Mismatch, "detached")
		return nil
	})
	wantFailure(t, one, pod, errcode.Attached, "detached")
	wantWait(t, one, again(pod), pod.ID[:13])
	wantFailure(t, one, b.sandbox("other"), errcode.Exhausted)

	wantAddrs(t, two, again(pod), ips...)
	must(t, one.Del(pod))
	b.wantAttached(t, two, ips...)

	b.Kubectl.Run(t, "taint", "node", one.name, cluster.TaintOutOfService+"=nodeshutdown:NoExecute")
	wantWait(t, one, b.sandbox("other"), "remove the taint")
}

func retainAgentReleasesAndReportsStrays(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	stays, deleted, dies := b.sandbox("stays"), b.sandbox("deleted"), inNetNS(t, b.sandbox("dies"))
	kept := addrsOf(t, node, stays)
	addrsOf(t, node, deleted)
	addrsOf(t, node, dies)
	b.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	must(t, node.Del(deleted))
	must(t, dies.NetNS.Destroy())
	// So ends a create that arrives long after its ADD has given up.
	late := b.addresses(t)[0]
	late.IP, late.Holder.Name = b.addr("10.N.1.1"), "late"
	_, err := b.admin.CreateRetained(t.Context(), late)
	must(t, err)

	agent := b.startAgent(t, node, b.KubeletKubeconfig(t, node.name), alwaysFresh...)
	b.awaitAttached(t, node, func() error { return nil }, kept...)
	agent.awaitMetric(t, "retained_strays", 0)
	b.detachAll(t)
	agent.awaitMetric(t, "retained_strays", 1)
	// The plugin's log has the message too, and the agent repeats that as JSON a moment later.
	ownLine := regexp.MustCompile(`(?m)^time=.*was detached from this node`)
	if log := agent.Log(t); len(ownLine.FindAllString(log, -1)) != 1 {
		t.Errorf("want the stray %s once in the log:\n%s", kept, log)
	}
}

func retainConfinesANode(t *testing.T, b retainBed) {
	b.pool(t, "p", oneAddress)
	owner, other := b.newNode(t, "1"), b.newNode(t, "2")
	pod := b.sandbox("web")
	addrsOf(t, owner, pod)
	ctx, client := t.Context(), admissionClient(t, other.kubeconfig)
	update := func(r cluster.Retained, node string) error {
		r.Attachment.Node = node
		_, err := client.UpdateRetained(ctx, r)
		return err
	}
	create := func(edit func(*v1alpha1.IPBlock)) error {
		return b.tryBlock(t, client, other.name, func(block *v1alpha1.IPBlock) {
			*block = kube.NewBlock(netip.MustParsePrefix(b.expand("10.N.1.1/32")), v1alpha1.NodeRetained, "p")
			block.Spec.Holder, block.Status.Attachment = &v1alpha1.Holder{Pod: "a/b"}, &v1alpha1.Attachment{Node: other.name}
			edit(block)
		})
	}
	await.Until(t, "the policy to take effect", func() error {
		if err := create(func(block *v1alpha1.IPBlock) { block.Status.Attachment.Node = owner.name }); !kube.HasStatus(err, http.StatusForbidden) {
			return fmt.Errorf("an address for another node: %w", err)
		}
		return nil
	})
	must(t, create(func(*v1alpha1.IPBlock) {}))
	wantForbidden(t, create(func(block *v1alpha1.IPBlock) { block.Status.Attachment = nil }), "only to itself")
	wantForbidden(t, create(func(block *v1alpha1.IPBlock) { block.Labels[v1alpha1.LabelNode] = owner.name }), "no owner and no label")

	r := b.addresses(t)[0]
	wantForbidden(t, update(r, other.name), "attached to node "+owner.name)
	wantForbidden(t, update(r.Detached(time.Now()), ""), "attached to node "+owner.name)
	wantForbidden(t, client.DeleteRetained(ctx, r), "attached to node "+owner.name)

	b.awaitAttached(t, owner, func() error { return owner.Del(pod) })
	r = b.addresses(t)[0]
	wantForbidden(t, update(r, owner.name), "only to itself")
	must(t, update(r, other.name))
	relabel := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelHolder: "another"}}}
	wantForbidden(t, client.Do(ctx, kube.Request{Verb: "patch", Resource: kube.Blocks, Name: v1alpha1.BlockName(r.CIDR()), Body: relabel}, nil), "only the status")
}

func retainSurvivesACacheThatIsBehind(t *testing.T, b retainBed) {
	b.pool(t, "p", roomy)
	node := b.newNode(t, "1")
	db := b.statefulPod(t, node)
	ips := addrsOf(t, node.With("runtimeConfig", map[string][]string{"ips": {b.expand("10.N.0.77")}}), db)

	b.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if r.Query.Get("resourceVersion") != "0" || !strings.HasPrefix(r.Query.Get("labelSelector"), v1alpha1.LabelHolder) {
			return nil
		}
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind": "IPBlockList", "metadata": {"resourceVersion": "1"}, "items": []}`)
		}
	})
	wantWait(t, node, again(db), ips[0].String())
	b.del(t, node, db)
	wantAddrs(t, node, again(db), ips...)
	if all := b.addresses(t); len(all) != 1 {
		t.Errorf("the holder has %v, want only %s", all, ips)
	}
}

func retainAttachesNothingThatIsBeingDeleted(t *testing.T, b retainBed) {
	b.pool(t, "p", oneAddress)
	node, block := b.newNode(t, "1"), "ipblock/"+v1alpha1.BlockName(netip.MustParsePrefix(b.expand("10.N.0.2/32")))
	pod := b.sandbox("web")
	ips := addrsOf(t, node, pod)
	b.del(t, node, pod)
	// No garbage collector runs here, so this deletion stays under way.
	b.Kubectl.Run(t, "delete", block, "--cascade=foreground", "--wait=false")
	wantWait(t, node, pod, "being deleted", metav1.FinalizerDeleteDependents)

	// The policy stops an earlier release, which does not look.
	client := admissionClient(t, node.kubeconfig)
	await.Until(t, "the policy to take effect", func() error {
		r := b.addresses(t)[0]
		r.Attachment.Node = node.name
		_, err := client.UpdateRetained(t.Context(), r)
		return wantMention(err, "being deleted")
	})
	b.detachAll(t)
	b.Kubectl.Run(t, "patch", block, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	await.Until(t, "the address to be made anew", func() error {
		_, err := node.Add(pod)
		return err
	})
	b.wantAttached(t, node, ips...)
}

func retainPassesOverAnExpiredAddressWithAFinalizer(t *testing.T, b retainBed) {
	b.pool(t, "p", oneAddress)
	node, ip := b.newNode(t, "1"), "10.N.0.2"
	name := v1alpha1.BlockName(netip.PrefixFrom(b.addr(ip), 32))
	first := b.sandbox("first")
	addrsOf(t, node, first)
	b.del(t, node, first)
	b.Kubectl.Run(t, "patch", "ipblock", name, "--type=merge", "-p", `{"metadata": {"finalizers": ["example.com/keep"]}}`)

	wantFailure(t, node, b.sandbox("second"), errcode.Exhausted)
	asking := node.With("runtimeConfig", map[string][]string{"ips": {b.expand(ip)}})
	wantWait(t, asking, b.sandbox("second"), name, "example.com/keep")

	b.Kubectl.Run(t, "patch", "ipblock", name, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	wantAddrs(t, asking, b.sandbox("second"), b.addr(ip))
}
