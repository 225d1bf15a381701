//go:build stress

// Package stress_test kills the built plugin, cuts its power and races it
// against itself. docs/reliability.md gives the method and the figures.
//
// An address is doubled if an ADD gives it while a pod whose DEL has not begun has
// it. It is lost if a round ends with no live pod on it, but no ADD can get it or
// its address file remains. The power cuts do not model a drive that tears or
// reorders writes; the tests of internal/fsutil/diskmap do.
package stress_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/setting"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

// workers is how many callers run at once.
const workers = 4

// newRand returns the test's source of choices. The seed fixes what each
// worker sets out to do, but not how the kernel interleaves them.
func newRand(t *testing.T) *rand.Rand {
	seed := setting.StressSeed(t)
	t.Logf("STRESS_SEED=%d", seed)
	return rand.New(rand.NewPCG(uint64(seed), 0))
}

func fork(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), r.Uint64())) }

// A subnet is small, so that an address freed by mistake is soon reissued.
type subnet struct {
	cidr   string
	usable int
}

var dualStack = []subnet{{"10.1.0.0/27", 29}, {"fd00:1::/123", 30}}

// config suits host-local too, which ignores the timeout.
func config(dataDir string, subnets ...subnet) string {
	sets := make([]string, len(subnets))
	for i, s := range subnets {
		sets[i] = fmt.Sprintf(`[{"subnet": %q}]`, s.cidr)
	}
	return fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "net", "ipam": {"dataDir": %q, "timeout": "2m", "ranges": [%s]}}`,
		dataDir, strings.Join(sets, ","))
}

func isFull(err error) bool {
	return cnitest.Code(err) == errcode.Exhausted || err != nil && strings.Contains(err.Error(), "no IP addresses available")
}

// drain takes every address that program will still give from one subnet.
func drain(program, dataDir string, s subnet) ([]netip.Addr, error) {
	plugin := cnitest.Plugin{Path: program, Config: config(dataDir, s)}
	var given []netip.Addr
	for i := range s.usable + 1 {
		result, err := plugin.Add(cnitest.Pod{ID: fmt.Sprintf("probe-%d-%d", s.usable, i)})
		if isFull(err) {
			return given, nil
		}
		if err != nil {
			return nil, err
		}
		given = append(given, result.Addrs()...)
	}
	return nil, fmt.Errorf("%s gave more addresses than it has: %v", s.cidr, given)
}
