package terminal

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	const erase = "\r\x1b[K"
	for name, c := range map[string]struct {
		start func(io.Writer, string) *Progress
		step  time.Duration
		want  string
	}{
		"slow work redraws one line, and erases it": {startProgress, 1100 * time.Millisecond, erase + "Reading (1s)" + erase + `7 pods\x1b[2J (2s)` + erase},
		"quick work shows nothing":                  {startProgress, 400 * time.Millisecond, ""},
		"only a terminal gets it":                   {StartProgress, 1100 * time.Millisecond, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // Its clock is a fake one.
				var out strings.Builder
				p := c.start(&out, "Reading")
				time.Sleep(c.step)
				p.Setf("%d pods%s", 7, "\x1b[2J")
				time.Sleep(c.step)
				p.Stop()
				if out.String() != c.want {
					t.Errorf("got %q, want %q", out.String(), c.want)
				}
			})
		})
	}
}
