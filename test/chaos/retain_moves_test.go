//go:build e2e

package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
)

// The pool with retain serves one namespace, and has room for 5 pods.
const (
	retainPool, retainNamespace = "kept", "db"
	retainRoom                  = 5
	retainPeriod                = time.Hour
)

var (
	retainSubnets = prefixes("10.70.0.0/29", "fd00:70::/125")
	// members are the pods of the StatefulSet.
	members     = []string{"db-0", "db-1", "db-2"}
	podResource = kube.Resource{APIVersion: "v1", Plural: "pods", Namespace: retainNamespace}
)

// retainMoves take the place of most ordinary ADDs in a round with retain.
var retainMoves = []move{
	{"start a member", 9, routine, (*machine).hasMissingMember, func(m *machine) { m.w.start(m.newMember(m.w.missingMember())) }},
	{"restart a member", 3, routine, (*machine).hasMember, (*machine).restartMember},
	{"move a member here", 5, routine, (*machine).hasMemberElsewhere, (*machine).moveMemberHere},
	{"force-delete a member", 3, routine, (*machine).hasMember, (*machine).forceDeleteMember},
	{"kill a member's ADD", 3, routine, (*machine).hasMissingMember, func(m *machine) { m.newMember(m.w.missingMember()).startAndKill() }},
	{"start a member twice at once", 1, routine, (*machine).hasMissingMember, (*machine).raceForMember},
	{"start a Deployment's pod", 6, routine, always, func(m *machine) { m.w.start(m.newReplica()) }},
	{"let an address expire", 2, routine, func(m *machine) bool { return len(m.w.idleMembers()) > 0 }, func(m *machine) {
		m.w.expire(pick(m.w.rand, m.w.idleMembers()...))
	}},
	{"run the controller", 3, routine, always, func(m *machine) { m.w.runController() }},

	{"taint out of service", 1, fault, (*machine).canTaint, func(m *machine) { m.setOutOfService(true) }},
	{"remove the taint", 2, routine, func(m *machine) bool { return m.outOfService }, func(m *machine) { m.setOutOfService(false) }},
	{"release --force", 1, fault, (*machine).hasAttachment, (*machine).releaseByForce},
	{"delete the retain pool", 1, fault, func(m *machine) bool { return m.w.hasRetainPool }, func(m *machine) { m.w.deleteRetainPool() }},
	{"create the retain pool", 2, routine, func(m *machine) bool { return !m.w.hasRetainPool }, func(m *machine) { m.w.createRetainPool() }},
}

// withRetain returns the moves of a round with retain.
func withRetain(ordinary []move) []move {
	fewer := map[string]int{"ADD": 4, "ADD everywhere at once": 0, "fill": 0, "DEL": 6, "drain": 1, "kill an ADD": 0, "ADD with another dataDir": 2, "edit a pool": 1}
	all := slices.Concat(ordinary, retainMoves)
	for i, mv := range all {
		if copies, ok := fewer[mv.name]; ok {
			all[i].copies = copies
		}
	}
	return slices.DeleteFunc(all, func(mv move) bool { return mv.copies == 0 })
}

func (w *world) createRetainPool() {
	w.write(kube.Request{Verb: "create", Resource: kube.Pools, Body: v1alpha1.IPPool{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "IPPool"},
		ObjectMeta: metav1.ObjectMeta{Name: retainPool},
		Spec: v1alpha1.IPPoolSpec{
			Namespaces: []string{retainNamespace}, Priority: 30, Retain: retainPeriod.String(),
			Subnets: []v1alpha1.Subnet{{CIDR: retainSubnets[0].String()}, {CIDR: retainSubnets[1].String()}},
		},
	}})
	w.retains, w.hasRetainPool = true, true
}

func (w *world) deleteRetainPool() {
	w.write(kube.Request{Verb: "delete", Resource: kube.Pools, Name: retainPool})
	w.hasRetainPool = false
}

// createPod replaces any Pod of that name, and leaves its sandbox running. It returns the new UID.
func (m *machine) createPod(name, ownerKind string) string {
	w := m.w
	gone := w.admin.Do(context.Background(), kube.Request{Verb: "delete", Resource: podResource, Name: name, Body: metav1.NewDeleteOptions(0)}, nil)
	if !kube.IsNotFound(gone) {
		w.must(gone)
	}
	object := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: ownerKind, Name: "db", UID: "owner", Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: m.name, Containers: []corev1.Container{{Name: "app", Image: "none"}}},
	}
	w.must(w.admin.Do(context.Background(), kube.Request{Verb: "create", Resource: podResource, Body: object}, &object))
	return string(object.UID)
}

// newRetainPod returns a sandbox for a Pod in the namespace that the pool with retain serves.
func (m *machine) newRetainPod(name, uid string) *pod {
	p := m.main.newPod()
	p.Pod, p.name, p.uid = cnitest.Pod{ID: p.ID, NetNS: p.NetNS}.Named(retainNamespace, name, uid), name, uid
	p.hadToWait = slices.ContainsFunc(m.w.blocks(), func(b block) bool { return b.holder == name && b.attachment != nil })
	m.w.note("%s is %s", p.ID, name)
	return p
}

func (m *machine) newReplica() *pod {
	name := fmt.Sprint("web-", m.w.podsMade)
	return m.newRetainPod(name, m.createPod(name, "ReplicaSet"))
}

// newMember makes a new Pod of the StatefulSet, on this machine.
func (m *machine) newMember(name string) *pod {
	p := m.newRetainPod(name, m.createPod(name, "StatefulSet"))
	m.w.latest[name] = p
	return p
}

// running returns the members on the machine whose Pod has not been replaced.
func (m *machine) running() []*pod {
	return slices.DeleteFunc(slices.Clone(m.pods), func(p *pod) bool { return m.w.latest[p.name] != p })
}

func (w *world) missingMembers() []string {
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool {
		p := w.latest[name]
		return p != nil && slices.Contains(p.m.pods, p)
	})
}

func (w *world) missingMember() string { return pick(w.rand, w.missingMembers()...) }

func (m *machine) membersElsewhere() (pods []*pod) {
	for _, other := range m.w.machines {
		if other != m {
			pods = append(pods, other.running()...)
		}
	}
	return pods
}

func (m *machine) hasMember() bool          { return len(m.running()) > 0 }
func (m *machine) hasMemberElsewhere() bool { return len(m.membersElsewhere()) > 0 }
func (m *machine) hasMissingMember() bool   { return len(m.w.missingMembers()) > 0 }
func (m *machine) hasAttachment() bool      { return len(m.attachments()) > 0 }
func (m *machine) canTaint() bool           { return m.isRegistered() && !m.outOfService && m.hasAttachment() }

// restartMember gives a Pod a new sandbox.
func (m *machine) restartMember() {
	old := pick(m.w.rand, m.running()...)
	old.delete()
	m.w.latest[old.name] = m.newRetainPod(old.name, old.uid)
	m.w.start(m.w.latest[old.name])
}

func (m *machine) moveMemberHere() {
	old := pick(m.w.rand, m.membersElsewhere()...)
	old.delete()
	m.w.start(m.newMember(old.name))
}

// forceDeleteMember leaves the sandbox running, and starts the next Pod on any machine.
func (m *machine) forceDeleteMember() {
	m.w.start(pick(m.w.rand, m.w.machines...).newMember(pick(m.w.rand, m.running()...).name))
}

// raceForMember starts two sandboxes of one Pod at once, as when a second kubelet
// still believes that the Pod is its own.
func (m *machine) raceForMember() {
	first := m.newMember(m.w.missingMember())
	second := pick(m.w.rand, m.w.machines...).newRetainPod(first.name, first.uid)
	first.hadToWait, second.hadToWait = true, true
	m.w.start(first, second)
}

// attachments returns the retained addresses that are attached to the machine's name.
func (m *machine) attachments() []block {
	return slices.DeleteFunc(m.w.blocks(), func(b block) bool { return b.attachment == nil || b.attachment.Node != m.name })
}

// idleMembers returns those for which addresses are kept, and none is attached.
func (w *world) idleMembers() []string {
	blocks := w.blocks()
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool {
		return !slices.ContainsFunc(blocks, func(b block) bool { return b.holder == name }) ||
			slices.ContainsFunc(blocks, func(b block) bool { return b.holder == name && b.attachment != nil })
	})
}

// expire backdates the release of a pod's detached addresses.
func (w *world) expire(name string) {
	patch := struct {
		Status v1alpha1.IPBlockStatus `json:"status"`
	}{v1alpha1.IPBlockStatus{Released: &metav1.Time{Time: time.Now().Add(-2 * retainPeriod)}}}
	for _, b := range w.blocks() {
		if b.holder == name && b.attachment == nil {
			w.write(kube.Request{Verb: "patch", Resource: kube.Blocks, Name: b.name, Body: patch})
		}
	}
	delete(w.promised, name)
	w.note("%s", name)
}

func (m *machine) setOutOfService(tainted bool) {
	var patch struct {
		Spec struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec"`
	}
	if m.outOfService = tainted; tainted {
		patch.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}}
	}
	m.w.write(kube.Request{Verb: "patch", Resource: kube.Nodes, Name: m.name, Body: patch})
}

// releaseByForce plays a careless operator, who does not check that the sandbox is gone.
func (m *machine) releaseByForce() {
	b := pick(m.w.rand, m.attachments()...)
	_, err := m.w.today.ctl("release", b.cidr.Addr().String(), "--force", "--kubeconfig", m.w.Kubectl.Kubeconfig)
	m.w.must(err)
	m.w.note("%s of %s", b.cidr.Addr(), b.attachment.ContainerID)
	for _, p := range m.pods {
		p.declaredGone = p.declaredGone || p.ID == b.attachment.ContainerID
	}
}

// runController runs it until it has done its work, so that the seed picks the moment.
func (w *world) runController() {
	for _, m := range w.machines {
		for _, p := range m.pods {
			p.declaredGone = p.declaredGone || !m.isRegistered() || m.outOfService
		}
	}
	if !w.hasRetainPool {
		clear(w.promised)
	}
	controller := daemon.New(w.t, "controller", binaries.Path(w.t, binaries.Ctl), "controller", "--status-only", "--health-address=", "--kubeconfig", w.controllerKubeconfig)
	controller.Start(w.t)
	defer controller.Kill(w.t)
	await.Until(w.t, "the controller", func() error {
		if left := slices.DeleteFunc(w.blocks(), func(b block) bool { return !w.awaitsController(b) }); len(left) > 0 {
			return fmt.Errorf("it has left %v", left)
		}
		return nil
	})
}

// awaitsController follows the manual, and shares no code with the controller.
func (w *world) awaitsController(b block) bool {
	if b.attachment == nil {
		return b.holder != "" && (!w.hasRetainPool || time.Since(b.released) > retainPeriod)
	}
	m := w.machines[slices.Index(machineNames, b.attachment.Node)]
	return !m.isRegistered() || m.outOfService || b.attachment.NodeUID != m.nodeUID && b.attachment.BootID != m.postedBootID
}
