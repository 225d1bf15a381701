package controller

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// statusDelay is long because each write is sent to every node's agent.
const statusDelay = 5 * time.Second

type statusPatch struct {
	Metadata metav1.ObjectMeta     `json:"metadata"`
	Status   v1alpha1.IPPoolStatus `json:"status"`
}

// surroundings are all that a pool's status depends on besides the pool.
type surroundings struct {
	nodes    []cluster.Node
	taken    []netip.Prefix
	hosts    cluster.Hosts
	overlaps map[string][]selector.Overlap
	// podSubnetKnown is a condition of every pool that has blocks.
	podSubnetKnown metav1.Condition
}

func (c *Controller) updateStatuses(ctx context.Context, v view) error {
	hosts, err := c.hosts(ctx, v)
	if err != nil {
		return err
	}
	live, err := c.live.get(ctx)
	if err != nil {
		return err
	}
	pools := c.pools.Objects()
	around := surroundings{v.nodes, v.taken(), hosts, overlapsByPool(pools, c.options.Rules), podSubnetKnown(live, v)}
	report, usageErr := c.usage(ctx, v, pools, live)

	var updates []statusUpdate
	for _, p := range pools {
		status := statusOf(p, around, c.options.Rules)
		if counted, ok := report.Pool(p.Name); ok {
			setUsage(&status, counted)
		} else if usageErr != nil && !errors.Is(usageErr, errPodsPending) {
			setAvailable(&status, metav1.ConditionUnknown, "UsageUnknown", usageErr.Error())
		}
		if u := (statusUpdate{p, status, urgencyOf(p.Status, status), c.remember(p)}); u.urgency != unchanged {
			updates = append(updates, u)
		}
	}
	// An update that has to wait is dropped, and a later run works it out again.
	err = each(updates, func(u statusUpdate) error {
		if time.Since(u.memory.written) < u.urgency.wait(len(v.nodes), len(updates)) {
			return nil
		}
		return c.writeStatus(ctx, u)
	})

	if errors.Is(usageErr, errPodsPending) {
		c.enqueueAll() // No watch tells of a list that has failed.
		return err
	}
	if usageErr == nil {
		err = errors.Join(err, c.postPoolEvents(ctx, report))
	}
	if c.options.Taint {
		// Without a count no node is known to be exhausted, and the taints go.
		err = errors.Join(err, c.taint(ctx, v, report.Exhausted))
	}
	return errors.Join(usageErr, err)
}

// A statusUpdate is a pool and the status that it should have.
type statusUpdate struct {
	pool    cluster.WirePool
	status  v1alpha1.IPPoolStatus
	urgency urgency
	memory  *poolMemory
}

func (c *Controller) writeStatus(ctx context.Context, u statusUpdate) error {
	patch := statusPatch{metav1.ObjectMeta{ResourceVersion: u.pool.ResourceVersion}, u.status}
	err := c.client.Do(ctx, kube.Request{Verb: "patch", Resource: kube.Pools, Name: u.pool.Name, Subresource: "status", Body: patch}, nil)
	if err == nil {
		u.memory.written = time.Now()
	} else if lostRace(err) {
		return nil
	}
	return err
}

func setUsage(status *v1alpha1.IPPoolStatus, counted usage.Pool) {
	tightest := counted.Families.Tightest()
	status.AddressesUsed, status.AddressesTotal, status.Pods = new(int64(tightest.Used)), new(int64(tightest.Total)), new(int64(counted.Pods))
	status.Families = nil
	for _, c := range counted.Families {
		status.Families = append(status.Families, v1alpha1.FamilyUsage{Family: c.Family, Used: int64(c.Used), Total: int64(c.Total)})
	}
	available := metav1.ConditionFalse
	if counted.State == usage.Available {
		available = metav1.ConditionTrue
	}
	setAvailable(status, available, string(counted.State), counted.Message)
}

func setAvailable(status *v1alpha1.IPPoolStatus, is metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionAvailable, Status: is, Reason: reason, Message: message, ObservedGeneration: status.ObservedGeneration,
	})
}

func isAvailability(c metav1.Condition) bool { return c.Type == v1alpha1.ConditionAvailable }

// statusOf leaves the pool's usage as it is.
func statusOf(p cluster.WirePool, around surroundings, rules selector.Options) v1alpha1.IPPoolStatus {
	status := v1alpha1.IPPoolStatus{ObservedGeneration: p.Generation, Conditions: slices.Clone(p.Status.Conditions)}
	status.AddressesUsed, status.AddressesTotal = p.Status.AddressesUsed, p.Status.AddressesTotal
	status.Pods, status.Families = p.Status.Pods, p.Status.Families
	pool := p.Pool()
	subnets, hosts := plan.ClaimedSubnets(pool), around.hosts.InAny(cluster.SubnetsOf(pool))
	conditions := []metav1.Condition{validity(pool, rules), nodeOverlap(subnets, hosts), poolOverlap(around.overlaps[p.Name])}
	if len(subnets) > 0 {
		conditions = append(conditions, around.podSubnetKnown)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionPodSubnetKnown)
	}
	for _, condition := range conditions {
		condition.ObservedGeneration = p.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	for _, host := range hosts {
		status.NodeAddresses = append(status.NodeAddresses, host.Addr.String())
	}
	// The time is renewed now and then, so that nodes can tell when the controller is gone.
	status.NodeAddressesTime = p.Status.NodeAddressesTime
	if len(subnets) > 0 && len(hosts) > 0 && time.Since(pool.NodeAddressesTime).Abs() >= cluster.NodeAddressesPeriod {
		status.NodeAddressesTime = new(metav1.Now())
	}
	if matcher, err := labels.Parse(p.Spec.NodeSelector); err == nil {
		for _, n := range around.nodes {
			if matcher.Matches(labels.Set(n.Labels)) {
				status.MatchingNodes++
			}
		}
	}
	for _, s := range plan.BlockSubnets(pool) {
		used, free := block.Count(plan.Avoiding(s, hosts.In(s.CIDR).Prefixes()), around.taken)
		status.BlocksUsed += int64(used)
		status.BlocksTotal += int64(used + free)
	}
	return status
}

func validity(p selector.Pool, rules selector.Options) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionValid, Status: metav1.ConditionTrue, Reason: "SpecValid"}
	problems := selector.Compile([]selector.Pool{p}, rules).Problems()
	if faults := slices.DeleteFunc(slices.Clone(problems), func(p selector.Problem) bool { return p.Warning }); len(faults) > 0 {
		condition.Status, condition.Reason, problems = metav1.ConditionFalse, "SpecBroken", faults
	}
	if len(problems) > 0 {
		condition.Message = problems[0].Field + ": " + problems[0].Message + andMore(len(problems)-1)
	}
	return condition
}
