//go:build e2e

package upgrade_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

// Today's DEL leaves its commit in the journal, for whichever build comes next.
func TestBuildsShareTheJournal(t *testing.T) {
	const room = 5
	first, today := builds(t)
	dataDir, r := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	var (
		pods  []cnitest.Pod
		addrs []netip.Addr
	)
	for step := range 80 {
		b := []build{first, today}[r.IntN(2)]
		plugin := b.on("net", dataDir, `"subnet": "10.0.0.0/29"`)
		if len(pods) == room || len(pods) == room-1 && r.IntN(2) == 0 {
			must(t, plugin.Del(pods[0]))
			pods, addrs = pods[1:], addrs[1:]
			continue
		}
		pod := cnitest.Pod{ID: fmt.Sprint("pod-", step)}
		result, err := plugin.Add(pod)
		if err != nil {
			t.Fatalf("step %d: %s: %v", step, b.name, err)
		}
		if slices.Contains(addrs, result.Addrs()[0]) {
			t.Fatalf("step %d: %s gave %s, while pods have %v", step, b.name, result, addrs)
		}
		pods, addrs = append(pods, pod), append(addrs, result.Addrs()[0])
	}
	// A build that missed a commit would repair the store from the address files, and log that.
	for line := range strings.Lines(readFile(t, filepath.Join(dataDir, "_node", "ippool-ipam.log"))) {
		if !strings.Contains(line, `"msg":"allocated"`) && !strings.Contains(line, `"msg":"released"`) {
			t.Errorf("the store needed a repair: %s", line)
		}
	}
}
