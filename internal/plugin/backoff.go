package plugin

import (
	"context"
	"maps"
	"path/filepath"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/statefile"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

const (
	// missesBeforeBackoff is high enough for a person who tries a fix to see it work at once.
	missesBeforeBackoff = 5
	// backoffPeriod is the least that a kubelet waits before it tries a pod again.
	backoffPeriod = 10 * time.Second
	// missMemory is how long a miss counts if no other follows it.
	missMemory = time.Minute
)

// A backoff keeps pods that wait for an address from each asking the API server
// the same question. It only saves requests, so it ignores its own failures.
type backoff struct {
	file statefile.File[map[string]misses]
	now  func() alloc.Instant
}

// misses counts how often in a row a question has brought no address.
type misses struct {
	Count int           `json:"count"`
	Last  alloc.Instant `json:"last"`
	// Denial is why the last request failed, if it did.
	Denial string `json:"denial,omitempty"`
}

func (c *call) backoff() backoff {
	path := filepath.Join(netconf.NodeDir(c.base.DataDir), "backoff")
	return backoff{statefile.File[map[string]misses]{Path: path, Version: 1}, c.Host.Now}
}

// isOn reports whether the question has brought nothing too often.
func (b backoff) isOn(question string) bool { return b.read()[question].Count >= missesBeforeBackoff }

// hasMissed reports whether any question that begins with prefix has just brought nothing.
func (b backoff) hasMissed(prefix string) bool {
	for question := range b.read() {
		if strings.HasPrefix(question, prefix) {
			return true
		}
	}
	return false
}

// miss records that the question has brought nothing but the denial, if any.
func (b backoff) miss(ctx context.Context, question, denial string) {
	b.update(ctx, question, func(m misses) misses { return misses{Count: m.Count + 1, Last: b.now(), Denial: denial} })
}

// allowOneMiss turns the backoff off, so that the next miss turns it on again.
func (b backoff) allowOneMiss(ctx context.Context, question string) {
	b.update(ctx, question, func(m misses) misses { return misses{Count: missesBeforeBackoff - 1, Last: m.Last} })
}

// hit records that the question has brought room.
func (b backoff) hit(ctx context.Context, question string) {
	if b.read()[question].Count > 0 {
		b.update(ctx, question, func(misses) misses { return misses{} })
	}
}

// A permit is the backoff's answer to a call that wants to ask a question. The zero
// value lets it ask. The call releases the permit once it has recorded its answer.
type permit struct {
	filelock.Lock
	// While the backoff is on, one call in each period probes, and the others are refused.
	probes, refused bool
	// denial is why the last request failed, if it did.
	denial string
}

// admit decides whether a call may ask the question.
func (b backoff) admit(ctx context.Context, question string) permit {
	if !b.isOn(question) {
		return permit{}
	}
	// Wait for any call that is probing. Its answer may end the backoff, and a
	// pod must not be refused for an error that is about to go.
	queueCtx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	lock, _ := filelock.Exclusive(queueCtx, b.file.Path+"-queue.lock")

	var p permit
	b.update(ctx, question, func(m misses) misses {
		switch age, _ := b.now().Since(m.Last); {
		case m.Count < missesBeforeBackoff: // The backoff has ended meanwhile.
		case age < backoffPeriod:
			p = permit{refused: true, denial: m.Denial}
		default:
			p, m.Last = permit{Lock: lock, probes: true, denial: m.Denial}, b.now()
		}
		return m
	})
	if !p.probes {
		lock.Release()
	}
	return p
}

func (b backoff) read() map[string]misses {
	all, _ := b.file.Read()
	maps.DeleteFunc(all, func(_ string, m misses) bool {
		age, sameBoot := b.now().Since(m.Last)
		return !sameBoot || age > missMemory
	})
	return all
}

func (b backoff) update(ctx context.Context, question string, change func(misses) misses) {
	lock, err := filelock.Exclusive(ctx, b.file.Path+".lock")
	if err != nil {
		return
	}
	defer lock.Release()
	all := map[string]misses{}
	maps.Copy(all, b.read())
	all[question] = change(all[question])
	_ = b.file.Write(all)
}
