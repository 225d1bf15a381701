// Package cnitest calls built CNI plugins the way a runtime does: one plugin
// directly with [Plugin], or a conflist through libcni with [Network].
//
// A plugin's refusal is returned as an error that wraps a [*types.Error].
package cnitest

import (
	"cmp"
	"testing"

	"github.com/containernetworking/cni/libcni"

	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A Pod is the subject of a call. One with only an ID will do for an IPAM
// plugin that is called directly.
type Pod struct {
	ID     string
	IfName string        // eth0 if empty
	NetNS  *nstest.NetNS // if nil, ADD and CHECK name a path that does not exist, and DEL none
	Args   [][2]string   // CNI_ARGS

	// Capabilities are what a [Network] may pass as runtimeConfig. The type is libcni's.
	Capabilities map[string]any
}

// NewPod returns a pod with a network namespace of its own.
func NewPod(t testing.TB, id string) Pod {
	t.Helper()
	return Pod{ID: id, NetNS: nstest.NewNetNS(t)}
}

// Named returns the pod with the CNI_ARGS that a Kubernetes runtime sends.
func (p Pod) Named(namespace, name, uid string) Pod {
	p.Args = append([][2]string{
		{"IgnoreUnknown", "1"},
		{"K8S_POD_NAMESPACE", namespace},
		{"K8S_POD_NAME", name},
		{"K8S_POD_INFRA_CONTAINER_ID", p.ID},
		{"K8S_POD_UID", uid},
	}, p.Args...)
	return p
}

func (p Pod) runtimeConf(verb string) *libcni.RuntimeConf {
	conf := &libcni.RuntimeConf{
		ContainerID:    p.ID,
		IfName:         cmp.Or(p.IfName, "eth0"),
		Args:           p.Args,
		CapabilityArgs: p.Capabilities,
	}
	switch {
	case p.NetNS != nil:
		conf.NetNS = p.NetNS.Path
	case verb == "ADD" || verb == "CHECK":
		conf.NetNS = "/run/netns/absent"
	}
	return conf
}
