package plan

import (
	"strings"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// PodsOf returns a pod for each namespace and network that a pool names. If it
// names no network, the pods are on the given one. If it names no namespace, they
// are in "", which stands for any other. Their labels are those of [LabelledFor],
// so one pod stands for all that a selector matches.
func PodsOf(spec v1alpha1.IPPoolSpec, network string) []selector.Workload {
	var pods []selector.Workload
	pod := LabelledFor(spec)
	for _, namespace := range orElse(spec.Namespaces, "") {
		for _, network := range orElse(spec.Networks, network) {
			pod.Namespace, pod.Network = strings.TrimSpace(namespace), strings.TrimSpace(network)
			pods = append(pods, pod)
		}
	}
	return pods
}

// LabelledFor returns a pod with just the labels that a pool's selectors ask for.
func LabelledFor(spec v1alpha1.IPPoolSpec) selector.Workload {
	return selector.Workload{NamespaceLabels: selector.Meeting(spec.NamespaceSelector), PodLabels: selector.Meeting(spec.PodSelector)}
}

// PodKinds returns one pod of each kind that pools tell apart, beginning with
// an ordinary pod on the given network.
func PodKinds(pools []selector.Pool, network string) []selector.Workload {
	groups := groupNamespaces(pools)
	type kind struct {
		group                      int
		network                    string
		namespaceLabels, podLabels selector.Labels
	}
	pods, seen := []selector.Workload{{Pod: selector.Pod{Network: network}}}, map[kind]bool{{network: network}: true}
	for _, pool := range pools {
		for _, pod := range groups.podsOf(pool.Spec, network) {
			if k := (kind{groups[pod.Namespace], pod.Network, pod.NamespaceLabels, pod.PodLabels}); !seen[k] {
				pods, seen[k] = append(pods, pod), true
			}
		}
	}
	return pods
}

// namespaceGroups gives one number to the namespaces that the same pools name,
// as they are treated alike. Those that no pool names have zero.
type namespaceGroups map[string]int

func groupNamespaces(pools []selector.Pool) namespaceGroups {
	groups, last := namespaceGroups{}, 0
	for _, pool := range pools {
		// The namespaces that this pool names leave their group for a new one.
		moved := map[int]int{}
		for _, namespace := range pool.Spec.Namespaces {
			namespace = strings.TrimSpace(namespace)
			from := groups[namespace]
			if moved[from] == 0 {
				last++
				moved[from] = last
			}
			groups[namespace] = moved[from]
		}
	}
	return groups
}

// podsOf is [PodsOf] with only the first namespace of each group.
func (g namespaceGroups) podsOf(spec v1alpha1.IPPoolSpec, network string) []selector.Workload {
	var firsts []string
	seen := map[int]bool{}
	for _, namespace := range spec.Namespaces {
		if group := g[strings.TrimSpace(namespace)]; !seen[group] {
			firsts, seen[group] = append(firsts, namespace), true
		}
	}
	spec.Namespaces = firsts
	return PodsOf(spec, network)
}

func orElse(names []string, other string) []string {
	if len(names) == 0 {
		return []string{other}
	}
	return names
}
