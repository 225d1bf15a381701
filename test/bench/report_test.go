//go:build e2e

package bench

import (
	"fmt"
	"math"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// A series is one measurement from each round, in milliseconds.
type series []float64

func (s *series) add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Round(q*float64(len(s)-1)))]
}

// over pairs the rounds, so that the machine's slow spells cancel out.
func (s series) over(base series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

const noTarget = 0

type report struct{ *tabwriter.Writer }

func newReport() report {
	r := report{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	fmt.Fprintln(r, "\ncase\tmedian\tagainst\tratio (quartiles)\ttarget")
	return r
}

func (r report) ratio(name string, got, base series, target float64) {
	ratios := got.over(base)
	median := ratios.quantile(0.5)
	fmt.Fprintf(r, "%s\t%.1f ms\t%.1f ms\t%.2f (%.2f-%.2f)\t%s\n", name, got.quantile(0.5), base.quantile(0.5),
		median, ratios.quantile(0.25), ratios.quantile(0.75), verdict(median, target))
}

func (r report) size(name string, bytes int64, targetMiB float64) {
	mib := float64(bytes) / (1 << 20)
	fmt.Fprintf(r, "%s\t%.1f MiB\t\t\t%s\n", name, mib, verdict(mib, targetMiB))
}

func verdict(got, target float64) string {
	switch {
	case target == noTarget:
		return ""
	case got <= target:
		return fmt.Sprint(target, " met")
	}
	return fmt.Sprint(target, " MISSED")
}
