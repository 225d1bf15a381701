package selector

import (
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

// parseAddr reads an address, as strictly as podsubnet.ParseCIDR reads a CIDR.
func parseAddr(s string) (netip.Addr, error) {
	s = strings.TrimSpace(s)
	addr, err := netip.ParseAddr(s)
	switch {
	case err != nil:
		return netip.Addr{}, fmt.Errorf("%q is not an IP address; write one such as 10.50.0.1 or fd00:50::1, with no leading zeros", s)
	case addr.Is4In6():
		return netip.Addr{}, fmt.Errorf("%q is an IPv4-mapped IPv6 address; write %s", s, addr.Unmap())
	case addr.Zone() != "":
		return netip.Addr{}, fmt.Errorf("%q has a zone; write %s", s, addr.WithZone(""))
	}
	return addr, nil
}

// parseRange reads an address, a CIDR, or two addresses joined by a dash.
func parseRange(s string) (netipx.IPRange, error) {
	if strings.Contains(s, "/") {
		cidr, err := podsubnet.ParseCIDR(s)
		return netipx.RangeOfPrefix(cidr), err
	}
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		addr, err := parseAddr(s)
		return netipx.IPRangeFrom(addr, addr), err
	}
	from, err := parseAddr(first)
	if err != nil {
		return netipx.IPRange{}, fmt.Errorf("start of range %q: %w", s, err)
	}
	to, err := parseAddr(last)
	if err != nil {
		return netipx.IPRange{}, fmt.Errorf("end of range %q: %w", s, err)
	}
	r := netipx.IPRangeFrom(from, to)
	if !r.IsValid() {
		return netipx.IPRange{}, fmt.Errorf("%q is not a range; give two addresses of one family, the lower first", s)
	}
	return r, nil
}
