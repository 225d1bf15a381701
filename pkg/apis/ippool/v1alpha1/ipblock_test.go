package v1alpha1_test

import (
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

func TestBlockName(t *testing.T) {
	for cidr, want := range map[string]string{
		"192.168.32.0/26":     "192-168-32-0-26",
		"192.168.32.9/26":     "192-168-32-0-26",
		"FD00:50::/64":        "fd00-50---64",
		"fd00::50:0/112":      "fd00--50-0-112",
		"::100/120":           "0--100-120",
		"1:2:3:4:5:6:7:8/128": "1-2-3-4-5-6-7-8-128",
	} {
		got := v1alpha1.BlockName(netip.MustParsePrefix(cidr))
		if errs := validation.IsDNS1123Label(got); got != want || len(errs) > 0 {
			t.Errorf("BlockName(%s) = %q, want %q; %v", cidr, got, want, errs)
		}
	}
}

func TestNodeLabelValue(t *testing.T) {
	fits := strings.Repeat("a", 63)
	if got := v1alpha1.NodeLabelValue(fits); got != fits {
		t.Errorf("a name that fits became %q", got)
	}
	a, b := v1alpha1.NodeLabelValue(fits+".a"), v1alpha1.NodeLabelValue(fits+".b")
	if errs := validation.IsValidLabelValue(a); a == b || len(errs) > 0 {
		t.Errorf("two long names became %q and %q; %v", a, b, errs)
	}
}
