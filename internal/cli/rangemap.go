package cli

import (
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/status"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// Widths in characters. A map fits an 80-column terminal.
const (
	barWidth     = 20
	bandWidth    = 16
	dynamicWidth = 60
)

var marks = map[alloc.State]terminal.Span{
	alloc.Free:    terminal.Faint.Of("."),
	alloc.Cooling: terminal.Cyan.Of("~"),
	alloc.Dead:    terminal.Red.Of("x"),
	alloc.Used:    terminal.Green.Of("#"),
}

// usageBar is empty only if nothing is used, and full only if everything is.
func usageBar(u status.Usage) []terminal.Span {
	if u.Total == 0 {
		return []terminal.Span{terminal.Plain.Of("-")}
	}
	filled := int(u.Used * barWidth / u.Total)
	if u.Used > 0 {
		filled = max(filled, 1)
	}
	return []terminal.Span{
		terminal.Plain.Of("["),
		terminal.Green.Of("%s", strings.Repeat("#", filled)),
		terminal.Faint.Of("%s", strings.Repeat(".", barWidth-filled)),
		terminal.Plain.Of("] %d%%", u.Used*100/u.Total),
	}
}

func printMaps(p *terminal.Printer, ranges []status.Range) {
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(r status.Range) bool { return r.Role == status.Retired || r.Retained })
	if len(ranges) == 0 {
		return
	}
	p.Line()
	for _, r := range ranges {
		spans := slices.Concat(r.Band.Addresses, r.Dynamic.Addresses)
		p.Linef("%s", strings.TrimSpace(spans[0].From().String()+" to "+spans[len(spans)-1].To().String()+" "+r.Pool))
		line := []terminal.Span{terminal.Plain.Of("  ")}
		if !r.Band.IsZero() {
			line = slices.Concat(line, []terminal.Span{terminal.Plain.Of("[")}, cells(r.Band, bandWidth), []terminal.Span{terminal.Plain.Of("]")})
		}
		p.Line(append(line, cells(r.Dynamic, dynamicWidth)...)...)
	}
	p.Line(terminal.Faint.Of("[static band]  # used  x dead  ~ cooling  . free"))
}

func cells(part status.Part, width int) (spans []terminal.Span) {
	for _, state := range part.Map(width) {
		spans = append(spans, marks[state])
	}
	return spans
}
