package podsubnet_test

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

func TestCheckAgreesWithKubeadm(t *testing.T) {
	departures := map[string]string{
		"10.0.0.0/16, fd00::/56": "ok -",
		"010.0.0.0/16":           "rejected parse",
	}
	data, err := os.ReadFile("testdata/pod-subnet.tsv")
	if err != nil {
		t.Fatal(err)
	}
	mask := func(s string) int {
		n, _ := strconv.Atoi(s) // a dash is the default, zero
		return n
	}
	const headerLines = 2
	for _, line := range strings.Split(strings.TrimSpace(string(data)), "\n")[headerLines:] {
		col := strings.Split(line, "\t")
		report := podsubnet.Check(col[0], podsubnet.NodeMasks{IPv4: mask(col[1]), IPv6: mask(col[2])})
		var rules []string
		for _, f := range report.Findings {
			rules = append(rules, string(f.Rule))
		}
		verdict := "ok"
		if report.Err() != nil {
			verdict = "rejected"
		}
		got := verdict + " " + cmp.Or(strings.Join(rules, ","), "-")
		if want := cmp.Or(departures[col[0]], col[3]+" "+col[4]); got != want {
			t.Errorf("%s: got %s, want %s", col[:3], got, want)
		}
	}
}

func TestMessagesNameTheMend(t *testing.T) {
	for _, tt := range []struct {
		subnet string
		mask   int
		want   string
	}{
		{"10.0.0.0/7", 0, "use a /8 or smaller, or a node mask of at most 23"},
		{"10.0.0.0/25", 0, "use a /24 or larger, or a node mask of at least 25"},
		{"10.0.0.0/29", 29, "only 8 of the 14 addresses needed; use a /28"},
		{"10.0.0.0/24", 64, "use one from /24 to /32"},
		{"010.0.0.0/16", 0, "remove the zero"},
		{"10.0.0.0", 0, "no prefix length"},
		{"10.0.0.0/33", 0, "from 0 to 32"},
		{"10.0.0.0/16,", 0, "stray comma"},
		{"::ffff:10.0.0.0/112", 0, "plain IPv4"},
		{"fe80::%eth0/64", 0, "remove %eth0"},
	} {
		err := podsubnet.Check(tt.subnet, podsubnet.NodeMasks{IPv4: tt.mask}).Err()
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.subnet, err, tt.want)
		}
	}
}

func TestCapacity(t *testing.T) {
	for _, tt := range []struct {
		subnet      string
		mask        int
		nodes, pods uint64
	}{
		{"10.244.0.0/16", 0, 256, 253},
		{"192.168.0.0/16", 16, 1, 65533},
		{"10.0.0.0/28", 32, 16, 0},
		{"10.0.0.0/25", 24, 0, 0},
		{"10.0.0.0/25", 33, 0, 0},
		{"fd00::/56", 0, 256, math.MaxUint64 - 1},
		{"fd00::/48", 56, 256, math.MaxUint64},
		{"fd00::/8", 120, math.MaxUint64, 254},
	} {
		nodes, pods := podsubnet.Capacity(netip.MustParsePrefix(tt.subnet), tt.mask)
		if nodes != tt.nodes || pods != tt.pods {
			t.Errorf("%s by /%d: got %d nodes of %d pods, want %d of %d", tt.subnet, tt.mask, nodes, pods, tt.nodes, tt.pods)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("10.233.0.1/16, FD00::/56", 24, 64)
	f.Add("0.0.0.0/0,", -1, 200)
	f.Fuzz(func(t *testing.T, s string, ipv4, ipv6 int) {
		masks := podsubnet.NodeMasks{IPv4: ipv4, IPv6: ipv6}
		if podsubnet.Check(s, masks).Err() != nil {
			return
		}
		subnets, err := podsubnet.Parse(s)
		if err != nil {
			t.Fatalf("passes Check but not Parse: %v", err)
		}
		for _, subnet := range subnets {
			if nodes, _ := podsubnet.Capacity(subnet, masks.For(subnet)); nodes < 1 || nodes > 1<<16 {
				t.Errorf("%s passes, yet holds %d nodes", subnet, nodes)
			}
		}
	})
}

func ExampleParse() {
	fmt.Println(podsubnet.Parse("10.233.0.1/16, FD00:10::/56"))
	// Output: [10.233.0.0/16 fd00:10::/56] <nil>
}
