package cluster

import (
	"errors"
	"testing"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/google/nftables"
	"github.com/tidwall/sjson"
	"github.com/vishvananda/netlink"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
)

const (
	bootIDFile = "/proc/sys/kernel/random/boot_id"
	// runc refuses a mount inside a container's /proc, so a hook makes this one. It
	// runs before pivot_root, with the container's root as its working directory.
	bootIDHook = `{"createContainer": [{"path": "/bin/mount", "args": ["mount", "--bind", "` + bootIDFile + `", ".` + bootIDFile + `"]}]}`
	specFile   = "/etc/containerd/spec.json"
	specConfig = `
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "` + specFile + `"
`
)

// PowerOff ends all the node's processes at once, so that no pod gets a DEL.
func (n *Node) PowerOff(t testing.TB) {
	t.Helper()
	n.halt()
	n.Kubelet.Kill(t)
	n.Containerd.Kill(t)
}

// Reboot powers the node off, and starts it again with a new boot ID. Its disk
// stays, as do eth0 and the routes that tests made. Of its servers, only
// containerd and kubelet come back by themselves.
func (n *Node) Reboot(t testing.TB) {
	t.Helper()
	spec, hookErr := sjson.SetRaw(n.Run(t, "ctr", "oci", "spec"), "hooks", bootIDHook)
	spec, limitErr := sjson.Delete(spec, "process.rlimits") // CRI sets none by itself.
	if err := errors.Join(hookErr, limitErr); err != nil {
		t.Fatal(err)
	}
	n.WriteFile(t, specFile, spec)
	n.WriteFile(t, containerdConfigFile, containerdConfig+specConfig)

	n.PowerOff(t)
	if err := n.NetNS.Do(forgetPodNetwork); err != nil {
		t.Fatalf("reset the network of %s: %v", n.Name, err)
	}

	n.powerOn(t)
	n.Run(t, "sh", "-ec", "cat /proc/sys/kernel/random/uuid >/run/node/boot_id; mount --bind /run/node/boot_id "+bootIDFile)
	n.Containerd.Start(t)
	n.CRI = dialCRI(n.owner, n.Path(containerdSocket))
	n.awaitContainerd(t)
	n.Kubelet.Start(t)
}

// forgetPodNetwork removes bridges, nftables rules and the agent's routes. The
// pods' interfaces go with their namespaces.
func forgetPodNetwork() error {
	links, linksErr := netlinksafe.LinkList()
	routes, routesErr := netlinksafe.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: bridge.RouteProtocol}, netlink.RT_FILTER_PROTOCOL)
	var rules nftables.Conn
	rules.FlushRuleset()
	err := errors.Join(rules.Flush(), linksErr, routesErr)
	for _, route := range routes {
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	for _, link := range links {
		if link.Type() == "bridge" {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return err
}
