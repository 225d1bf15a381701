package ipam

import (
	"errors"
	"strings"
	"syscall"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/source"
)

// The plugin's own error codes, above the range that the specification keeps.
const (
	CodeExhausted   uint = 100
	CodeUnavailable uint = 101 // the requested address is
	CodeNoPool      uint = 102
	CodeAttached    uint = 103
	CodeMismatch    uint = 104
)

// describe puts everything in Msg, the only part that reaches a pod's events.
func (c *call) describe(err error) *types.Error {
	if coded, ok := errors.AsType[*types.Error](err); ok {
		return coded
	}
	switch code := Code(err); {
	case filelock.IsBusy(err):
		return fail(code, "gave up after ipam.timeout (%v): %v", c.base.Timeout, err)
	case code != types.ErrIOFailure || !is[syscall.Errno](err):
		return fail(code, "%v", err)
	default:
		return fail(code, "cannot use the state in %q: %s; check that the disk is sound, writable and has room",
			c.base.DataDir, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// Code returns the CNI error code for an error of any package here.
func Code(err error) uint {
	if bad, ok := errors.AsType[*netconf.Error](err); ok {
		return map[netconf.Fault]uint{
			netconf.Invalid:     types.ErrInvalidNetworkConfig,
			netconf.UnknownKey:  types.ErrUnsupportedField,
			netconf.Undecodable: types.ErrDecodingFailure,
			netconf.BadArgs:     types.ErrInvalidEnvironmentVariables,
			netconf.Forbidden:   CodeUnavailable,
		}[bad.Fault]
	}
	if short, ok := errors.AsType[*plan.ShortageError](err); ok {
		return map[plan.Shortage]uint{
			plan.NothingUsable: CodeNoPool,
			plan.Full:          CodeExhausted,
			plan.NotYet:        types.ErrTryAgainLater,
		}[short.Shortage()]
	}
	switch {
	case is[*plan.RequestError](err):
		return CodeUnavailable
	case is[*plan.InvalidError](err), errors.Is(err, source.ErrManifests):
		return types.ErrInvalidNetworkConfig
	case errors.Is(err, source.ErrUnavailable), filelock.IsBusy(err):
		return types.ErrTryAgainLater
	}
	return types.ErrIOFailure
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// unmistakable rewords the phrases by which containerd takes a failed DEL for
// a successful one, and never repeats it.
func unmistakable(msg string) string {
	return strings.NewReplacer("no such file or directory", "the path is missing", "no such file", "missing file", "not found", "missing").Replace(msg)
}
