package netconf_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
)

func config(ipamKeys string) []byte {
	return []byte(`{"cniVersion": "1.1.0", "name": "pods", "ipam": {` + ipamKeys + `}}`)
}

func mustParse(t *testing.T, data []byte) *netconf.Config {
	t.Helper()
	c, err := netconf.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, config(`"kubeconfig": "k", "dataDir": "", "cooldown": null, "staticBand": " "`))
	base := netconf.Base{
		Name: "pods", DataDir: "/var/lib/cni/networks", Timeout: 10 * time.Second, Reclaim: true,
		LogFile: "/var/lib/cni/networks/_node/ippool-ipam.log", LogLevel: slog.LevelInfo, Shared: true,
	}
	if c.Base != base {
		t.Errorf("got %+v, want %+v", c.Base, base)
	}
	if c.Cooldown != 30*time.Second || c.ResyncPeriod != 10*time.Second || c.MaxStale != time.Hour ||
		c.StaticBand.Fixed || c.RelaxSizeRules || !slices.Equal(c.RequestNamespaces, []string{"kube-system"}) {
		t.Errorf("got %+v, want the documented defaults", c)
	}
}

func TestRangeSetsComeInHostLocalsOrder(t *testing.T) {
	c := mustParse(t, []byte(`{"cniVersion": "1.1.0", "name": "pods",
		"ipam": {"ranges": [[{"subnet": "10.3.0.0/24", "rangeEnd": "10.3.0.9"}]], "subnet": "10.2.0.0/24"},
		"runtimeConfig": {"ipRanges": [[{"subnet": "10.1.0.0/24"}]]}}`))
	if got, want := fmt.Sprint(c.RangeSets), "[[10.1.0.0/24] [10.2.0.0/24] [10.3.0.0/24 (10.3.0.0-10.3.0.9)]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGatewayBridge(t *testing.T) {
	for keys, want := range map[string]string{
		`"type": "bridge", "isGateway": true`:                         "cni0",
		`"type": "bridge", "isDefaultGateway": true, "bridge": "br1"`: "br1",
		`"type": "bridge", "isGateway": false, "bridge": "br1"`:       "",
		`"type": "other", "isGateway": "yes", "bridge": 7`:            "",
	} {
		if got := mustParse(t, []byte(`{"name": "pods", "ipam": {"kubeconfig": "k"}, `+keys+`}`)).GatewayBridge; got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

var badKeys = []struct {
	keys       string
	fault      netconf.Fault
	field, fix string
}{
	{`"zzzzzzzz": 1`, netconf.UnknownKey, "ipam", "docs/configuration.md"},
	{`"routes": [{"zzzzzzzz": 1}]`, netconf.UnknownKey, "ipam.routes[0]", "use one of dst, gw"},
	{`"ranges": [[{"subnets": "10.1.0.0/24"}]]`, netconf.UnknownKey, "ipam.ranges[0][0]", `"subnet"`},
	{`"ranges": [{"subnet": "10.1.0.0/24"}]`, netconf.Undecodable, "ipam.ranges[0]", "a list"},
	{`"ranges": [[]]`, netconf.Invalid, "ipam.ranges[0]", "give it a range"},
	{`"ranges": [[{"subnet": "10.1.0.0/24"}, {"subnet": "fd00::/64"}]]`, netconf.Invalid, "ipam.ranges[0]", "each family"},
	{`"ranges": [[{"subnet": "10.1.0.0/24"}]], "subnet": "10.1.0.0/16"`, netconf.Invalid, "ipam.ranges", "narrow or remove"},
	{`"gateway": "10.1.0.1"`, netconf.Invalid, "ipam.subnet", "is missing"},
	{`"subnet": "10.1.0.0/31"`, netconf.Invalid, "ipam.subnet", "/30 or larger"},
	{`"subnet": "::ffff:10.1.0.0/120"`, netconf.Invalid, "ipam.subnet", "write one like"},
	{`"subnet": "10.1.0.0/24", "rangeStart": "10.2.0.1"`, netconf.Invalid, "ipam.rangeStart", "in 10.1.0.0/24"},
	{`"subnet": "10.1.0.0/24", "rangeEnd": "10.2.0.1"`, netconf.Invalid, "ipam.rangeEnd", "in 10.1.0.0/24"},
	{`"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.9", "rangeEnd": "10.1.0.5"`, netconf.Invalid, "ipam.rangeEnd", "swap"},
	{`"subnet": "10.1.0.0/24", "gateway": "fd00::1"`, netconf.Invalid, "ipam.gateway", "other family"},
	{`"routes": [{"gw": "10.1.0.1"}]`, netconf.Invalid, "ipam.routes[0]", "dst"},
	{`"routes": ["0.0.0.0/0"]`, netconf.Undecodable, "ipam.routes[0]", "an object"},
	{`"staticBand": -1`, netconf.Invalid, "ipam.staticBand", `"auto"`},
	{`"staticBand": 1.5`, netconf.Invalid, "ipam.staticBand", `"auto"`},
	{`"timeout": "0s"`, netconf.Invalid, "ipam.timeout", "at least 1ms"},
	{`"maxStale": "1d"`, netconf.Invalid, "ipam.maxStale", `"30s"`},
	{`"reclaim": "false"`, netconf.Undecodable, "ipam.reclaim", "true or false"},
	{`"logLevel": "loud"`, netconf.Invalid, "ipam.logLevel", "debug, error, info, warn"},
	{`"podSubnetRules": "off"`, netconf.Invalid, "ipam.podSubnetRules", "enforce, warn"},
	{`"serviceSubnet": ["10.96.0.0/12"]`, netconf.Undecodable, "ipam.serviceSubnet", "a string"},
	{`"nodeName": "Node-A"`, netconf.Invalid, "ipam.nodeName", "lower-case"},
	{`"requestNamespaces": ["a", "*"]`, netconf.Invalid, "ipam.requestNamespaces[1]", "lower-case"},
	{`"dataDir": "a\u0000b"`, netconf.Invalid, "ipam.dataDir", "remove it"},
	{`"cceNodeMaskSize": 129`, netconf.Invalid, "ipam.cceNodeMaskSize", "1 to 128"},
}

func TestErrorsNameTheFieldAndTheFix(t *testing.T) {
	for _, c := range badKeys {
		_, err := netconf.Parse(config(c.keys))
		bad, ok := errors.AsType[*netconf.Error](err)
		if !ok || bad.Fault != c.fault || bad.Field != c.field || !strings.Contains(bad.Problem, c.fix) {
			t.Errorf("%s: got %#v, want fault %d in %s that mentions %q", c.keys, err, c.fault, c.field, c.fix)
		}
	}
}

func TestOldVersionsHoldOneAddressOfAFamily(t *testing.T) {
	_, err := netconf.Parse([]byte(`{"cniVersion": "0.2.0", "name": "pods", "ipam": {"ranges": [[{"subnet": "10.1.0.0/24"}], [{"subnet": "10.2.0.0/24"}]]}}`))
	if err == nil || !strings.Contains(err.Error(), "0.3.0 or later") {
		t.Errorf("got %v, want advice to use a later version", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(config(`"manifests": "m", "dataDir": " d ", "timeout": "1s", "reclaim": false, "routes": [{"dst": "::/0"}]`))
	f.Add(config(`"ranges": [[{"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.9"}], [{"subnet": "fd00::/64"}]]`))
	f.Add([]byte(`{"name": "pods", "ipam": {"dataDir": "a"}, "ipam": {"subnet": "10.1.0.0/24"}}`))
	for _, c := range badKeys {
		f.Add(config(c.keys))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		base := netconf.ParseBase(data)
		c, err := netconf.Parse(data)
		if err != nil {
			if _, ok := errors.AsType[*netconf.Error](err); !ok {
				t.Fatalf("%v has no fault, and so no code", err)
			}
			return
		}
		// Otherwise a DEL would look for the lease in another place than ADD put it.
		if c.Base != base {
			t.Fatalf("ADD reads %+v, but DEL %+v", c.Base, base)
		}
		if strings.Contains(c.Name, "/") || strings.IndexAny(c.Name, "._") == 0 {
			t.Fatalf("name %q leads out of its directory", c.Name)
		}
		for _, r := range slices.Concat(c.RangeSets...) {
			if !r.Bounds.IsValid() || !r.Subnet.Contains(r.Bounds.From()) || !r.Subnet.Contains(r.Bounds.To()) {
				t.Fatalf("range %v is not within its subnet", r)
			}
		}
	})
}
