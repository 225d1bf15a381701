package terminal

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/ippool-ipam/ippool-ipam/internal/printable"
)

// progressInterval is also the delay before the first line, so quick work shows none.
const progressInterval = time.Second

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// A Progress is one line that says what slow work is doing. It shows only on a terminal.
type Progress struct {
	text       atomic.Pointer[string]
	stop, done chan struct{}
}

// StartProgress returns a Progress that must be stopped before anything else is printed.
func StartProgress(w io.Writer, text string) *Progress {
	if !isTerminal(w) {
		w = io.Discard
	}
	return startProgress(w, text)
}

func startProgress(w io.Writer, text string) *Progress {
	p := &Progress{stop: make(chan struct{}), done: make(chan struct{})}
	p.text.Store(&text)
	go p.show(w)
	return p
}

// Setf replaces the text. It is safe for concurrent use.
func (p *Progress) Setf(format string, args ...any) { p.text.Store(new(fmt.Sprintf(format, args...))) }

// Stop erases the line.
func (p *Progress) Stop() {
	close(p.stop)
	<-p.done
}

func (p *Progress) show(w io.Writer) {
	const eraseLine = "\r\x1b[K"
	defer close(p.done)
	start, ticks, shown := time.Now(), time.Tick(progressInterval), false
	for {
		select {
		case <-ticks:
			fmt.Fprintf(w, "%s%s (%s)", eraseLine, printable.Text(*p.text.Load()), time.Since(start).Round(time.Second))
			shown = true
		case <-p.stop:
			if shown {
				fmt.Fprint(w, eraseLine)
			}
			return
		}
	}
}
