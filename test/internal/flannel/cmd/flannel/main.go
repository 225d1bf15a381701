// Flannel stands in for flannel's CNI plugin, on a node that package flannel has
// set up. It gives bridge the node's ranges and a route to the whole network.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"os"
	"strings"

	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"
)

// object keeps the keys that only bridge and the IPAM plugin know.
type object = map[string]any

func main() {
	skel.PluginMainFuncs(skel.CNIFuncs{Add: add, Del: del}, version.All, "a stand-in for flannel")
}

func add(args *skel.CmdArgs) error {
	conf, err := delegate(args.StdinData)
	if err != nil {
		return err
	}
	result, err := invoke.DelegateAdd(context.Background(), "bridge", conf, nil)
	if err != nil {
		return err
	}
	return result.Print()
}

func del(args *skel.CmdArgs) error {
	conf, err := delegate(args.StdinData)
	if err != nil {
		return err
	}
	return invoke.DelegateDel(context.Background(), "bridge", conf, nil)
}

func delegate(stdin []byte) ([]byte, error) {
	var conf struct {
		CNIVersion, Name string
		Delegate, IPAM   object
	}
	env, err := os.ReadFile("/run/flannel/subnet.env")
	if err := errors.Join(err, json.Unmarshal(stdin, &conf)); err != nil {
		return nil, err
	}
	var ranges [][]object
	var routes []object
	for line := range strings.FieldsSeq(string(env)) {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET":
			ranges = append(ranges, []object{{"subnet": subnetOf(value)}})
		case "FLANNEL_NETWORK", "FLANNEL_IPV6_NETWORK":
			routes = append(routes, object{"dst": value})
		}
	}
	ipam := object{"type": "host-local", "ranges": ranges, "routes": routes}
	maps.Copy(ipam, conf.IPAM)
	bridge := object{"cniVersion": conf.CNIVersion, "name": conf.Name, "type": "bridge", "isGateway": true, "mtu": 1430, "ipam": ipam}
	maps.Copy(bridge, conf.Delegate)
	return json.Marshal(bridge)
}

// subnetOf turns flanneld's 10.244.1.1/24 into 10.244.1.0/24.
func subnetOf(gateway string) netip.Prefix { return netip.MustParsePrefix(gateway).Masked() }
