package cnitest

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"go4.org/netipx"
)

// A Result is the answer to an ADD, converted to the current CNI version.
type Result struct {
	*types100.Result

	// Printed is the answer in the version that the plugin chose.
	Printed types.Result
}

func newResult(printed types.Result) (Result, error) {
	current, err := types100.NewResultFromResult(printed)
	return Result{Result: current, Printed: printed}, err
}

// MarshalJSON encodes the result as it was printed, to serve as a prevResult.
func (r Result) MarshalJSON() ([]byte, error) { return mustMarshal(r.Printed), nil }

// Addrs returns the pod's addresses.
func (r Result) Addrs() []netip.Addr {
	addrs := make([]netip.Addr, len(r.IPs))
	for i, ip := range r.IPs {
		addrs[i], _ = netipx.FromStdIP(ip.Address.IP)
	}
	return addrs
}

// Gateways returns the gateway of each address, or the zero Addr where it has none.
func (r Result) Gateways() []netip.Addr {
	gateways := make([]netip.Addr, len(r.IPs))
	for i, ip := range r.IPs {
		gateways[i], _ = netipx.FromStdIP(ip.Gateway)
	}
	return gateways
}

// String lists the addresses, as in "10.0.0.17/24 fd00::101/64".
func (r Result) String() string {
	addrs := make([]string, len(r.IPs))
	for i, ip := range r.IPs {
		addrs[i] = ip.Address.String()
	}
	return strings.Join(addrs, " ")
}

// Code returns the CNI error code in err, or 0 if it has none.
func Code(err error) uint {
	if refusal, ok := errors.AsType[*types.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// WantError ends the test unless err is a CNI error with the given code whose
// msg, the part that users see, has each of the mentions.
func WantError(t testing.TB, err error, code uint, mentions ...string) {
	t.Helper()
	refusal, ok := errors.AsType[*types.Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("got code %d (%v), want code %d", Code(err), err, code)
	}
	for _, mention := range mentions {
		if !strings.Contains(refusal.Msg, mention) {
			t.Fatalf("message %q does not mention %q", refusal.Msg, mention)
		}
	}
}
