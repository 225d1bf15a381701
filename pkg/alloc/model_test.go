package alloc

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"
)

// model is the allocator written the slow, obvious way: lists of addresses.
type model struct {
	now      Instant
	cooldown time.Duration
	holder   map[netip.Addr]string
	boot     map[string]string
	dead     map[string]bool
	freed    map[netip.Addr]Instant
	last     map[netip.Addr]netip.Addr // by the first address of a list
}

// lists returns the dynamic addresses of ranges and those in the band.
func lists(ranges []Range) (dynamic, band []netip.Addr) {
	for _, r := range ranges {
		position := 0
		for ip := r.Subnet.Addr().Next(); r.Subnet.Contains(ip); ip = ip.Next() {
			position++
			isBroadcast := ip.Is4() && !r.Subnet.Contains(ip.Next())
			if isBroadcast || ip == r.Gateway || !r.Allowed.Contains(ip) || slices.Contains(dynamic, ip) || slices.Contains(band, ip) {
				continue
			}
			if position <= r.Band {
				band = append(band, ip)
			} else {
				dynamic = append(dynamic, ip)
			}
		}
	}
	return dynamic, band
}

func (m *model) isDead(id string) bool { return m.dead[id] || m.boot[id] != m.now.Boot }

func (m *model) state(ip netip.Addr) State {
	age, sameBoot := m.now.Since(m.freed[ip])
	switch id := m.holder[ip]; {
	case id != "" && m.isDead(id):
		return Dead
	case id != "":
		return Used
	case sameBoot && age < m.cooldown:
		return Cooling
	}
	return Free
}

func (m *model) next(list []netip.Addr) (netip.Addr, bool) {
	if len(list) == 0 {
		return netip.Addr{}, false
	}
	start := slices.Index(list, m.last[list[0]]) + 1
	for _, state := range []State{Free, Dead, Cooling} {
		candidates := slices.DeleteFunc(slices.Concat(list[start:], list[:start]), func(ip netip.Addr) bool { return m.state(ip) != state })
		if state == Cooling {
			slices.SortStableFunc(candidates, func(a, b netip.Addr) int { return int(m.freed[a].Uptime - m.freed[b].Uptime) })
		}
		if len(candidates) > 0 {
			return candidates[0], true
		}
	}
	return netip.Addr{}, false
}

func (m *model) allocate(id string, wants []Want) []netip.Addr {
	var ips []netip.Addr
	moves := map[netip.Addr]netip.Addr{}
	for _, w := range wants {
		dynamic, band := lists(w.Ranges)
		if w.IP.IsValid() {
			if !slices.Contains(slices.Concat(dynamic, band), w.IP) || m.state(w.IP) == Used {
				return nil
			}
			ips = append(ips, w.IP)
		} else if ip, ok := m.next(dynamic); ok {
			ips, moves[dynamic[0]] = append(ips, ip), ip
		} else if ip, ok := m.next(band); ok && !w.SpareBand {
			ips, moves[band[0]] = append(ips, ip), ip
		} else {
			return nil
		}
	}
	maps.Copy(m.last, moves)
	for _, ip := range ips {
		m.release(m.holder[ip])
	}
	for _, ip := range ips {
		m.holder[ip], m.boot[id] = id, m.now.Boot
		delete(m.freed, ip)
	}
	return ips
}

func (m *model) release(id string) {
	for ip, holder := range m.holder {
		if holder == id {
			delete(m.holder, ip)
			m.freed[ip] = Instant{Boot: m.boot[id], Uptime: m.now.Uptime}
		}
	}
}

func (m *model) usage(ranges []Range) (u Usage) {
	counts := map[State]*uint64{Free: &u.Free, Cooling: &u.Cooling, Dead: &u.Dead, Used: &u.Used}
	dynamic, band := lists(ranges)
	for _, ip := range slices.Concat(dynamic, band) {
		*counts[m.state(ip)]++
	}
	return u
}

// randomRanges overlap each other, have holes, and cross a bitmap chunk's edge.
func randomRanges(r *rand.Rand, subnets ...string) []Range {
	var ranges []Range
	for range 1 + r.IntN(3) {
		next := wholeRange(subnets[r.IntN(len(subnets))])
		next.Band = min(next.Band, 6)
		var b netipx.IPSetBuilder
		for _, base := range []uint64{0, 248} {
			from, _ := Offset(next.Subnet.Addr(), base+r.Uint64N(6))
			to, _ := Offset(from, r.Uint64N(14))
			b.AddRange(netipx.IPRangeFrom(from, to))
		}
		next.Allowed, _ = b.IPSet()
		ranges = append(ranges, next)
	}
	return ranges
}

func TestAllocatorAgreesWithModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runModel(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func runModel(t *testing.T, r *rand.Rand) {
	m := &model{
		now: Instant{Boot: "boot"}, cooldown: 30 * time.Second,
		holder: map[netip.Addr]string{}, boot: map[string]string{}, dead: map[string]bool{},
		freed: map[netip.Addr]Instant{}, last: map[netip.Addr]netip.Addr{},
	}
	store := newStore(t)
	store.Now = func() Instant { return m.now }
	policy := Policy{Cooldown: m.cooldown, Dead: func(l Lease) bool { return m.isDead(l.ContainerID) }}

	var ranges [2][]Range
	var steps []string
	for i := range 500 {
		if i%100 == 0 {
			ranges = [2][]Range{randomRanges(r, "10.0.0.0/23", "10.0.2.0/28"), randomRanges(r, "fd00::/119")}
		}
		m.now.Uptime += time.Duration(1 + r.IntN(int(time.Second)))
		id, other := fmt.Sprint("c", i), fmt.Sprint("c", max(0, i-1-r.IntN(60)))
		var got, want string
		switch n := r.IntN(100); {
		case n < 55:
			wants := []Want{{Ranges: ranges[0], SpareBand: r.IntN(5) == 0}, {Ranges: ranges[1]}}[:1+r.IntN(2)]
			if r.IntN(6) == 0 {
				wants[0].IP, _ = Offset(ranges[0][0].Subnet.Addr(), r.Uint64N(18))
			}
			grant, _ := allocate(t, store, id, wants, policy)
			got, want = fmt.Sprint(grant.Lease.IPs()), fmt.Sprint(m.allocate(id, wants))
			steps = append(steps, fmt.Sprintf("allocate %s, %d families, asking for %v: %s", id, len(wants), wants[0].IP, got))
		case n < 85:
			update(t, store, func(tx *Tx) { tx.Release(owner(other)) })
			m.release(other)
			steps = append(steps, "release "+other)
		case n < 94:
			m.dead[other] = true
			steps = append(steps, other+" dies")
		case n < 95:
			m.now = Instant{Boot: id}
			steps = append(steps, "reboot")
		default:
			update(t, store, func(tx *Tx) { got = fmt.Sprintf("%+v", tx.Usage("", ranges[0], policy)) })
			want = fmt.Sprintf("%+v", m.usage(ranges[0]))
			steps = append(steps, "usage "+got)
		}
		if got != want {
			t.Fatalf("got %s, want %s, after:\n%s", got, want, strings.Join(steps, "\n"))
		}
	}
}
