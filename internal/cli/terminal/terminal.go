// Package terminal prints text, tables and JSON so that nothing in them can
// act on a terminal: names come from pods and files, which anyone may write.
package terminal

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/ippool-ipam/ippool-ipam/internal/printable"
)

// A Style is the parameter of an ANSI graphics sequence.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// A Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Of returns formatted text in the style.
func (s Style) Of(format string, args ...any) Span { return Span{s, fmt.Sprintf(format, args...)} }

// A Printer buffers its output. Flush reports any error in writing it.
type Printer struct {
	out              *bufio.Writer
	terminal, colour bool
}

// NewPrinter returns a Printer that uses colour only if w is a terminal whose
// user has not asked for none.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{out: bufio.NewWriter(w), terminal: isTerminal(w), colour: isTerminal(w) && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether a person reads the output, rather than a program.
func (p *Printer) IsTerminal() bool { return p.terminal }

// Flush writes what has been printed.
func (p *Printer) Flush() error { return p.out.Flush() }

// Linef prints one line.
func (p *Printer) Linef(format string, args ...any) { p.Line(Plain.Of(format, args...)) }

// Line prints one line of spans.
func (p *Printer) Line(spans ...Span) { fmt.Fprintln(p.out, p.join(spans)) }

// Message prints text after a label. It indents any later lines, so that none
// can pass for another message.
func (p *Printer) Message(label Span, text string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			p.Line(label, Span{Text: line})
			label = Span{Text: "  "}
		}
	}
}

func (p *Printer) join(spans []Span) string {
	var b strings.Builder
	for _, s := range spans {
		if p.colour && s.Style != Plain {
			fmt.Fprintf(&b, "\x1b[%sm%s\x1b[0m", s.Style, printable.Text(s.Text))
		} else {
			b.WriteString(printable.Text(s.Text))
		}
	}
	return b.String()
}

// A Row is a line of a table. Only its tail, the last column, has styles,
// since their codes would upset the alignment of any column after it.
type Row struct {
	Cells []string
	Tail  []Span
}

// Table prints rows in columns. An empty cell shows as a dash, so that every
// line has the same fields.
func (p *Printer) Table(header []string, rows []Row) {
	table := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(header, "\t"))
	for _, row := range rows {
		var cells []string
		for _, cell := range row.Cells {
			if cell == "" {
				cell = "-"
			}
			cells = append(cells, printable.Text(cell))
		}
		if len(row.Tail) > 0 {
			cells = append(cells, p.join(row.Tail))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // p.out keeps the error.
}

// JSON prints a value. Unlike encoding/json it escapes every invisible character.
func (p *Printer) JSON(value any) error {
	encoder := json.NewEncoder(printable.Writer(p.out))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
