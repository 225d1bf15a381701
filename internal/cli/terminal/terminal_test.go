package terminal

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzOnlyPrintableTextGetsOut(f *testing.F) {
	for _, seed := range []string{"pod", "größe", "\x1b[2J", "a\nb\tc\r", "\u009b31m\x7f", "\u202egnp", "\xff\xfe", "\U000e0041", `\"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		var text, encoded strings.Builder
		p := NewPrinter(&text)
		p.Line(Red.Of("%s", name))
		p.Table([]string{"A", "B"}, []Row{{Cells: []string{name}, Tail: []Span{Red.Of("%s", name)}}})
		j := NewPrinter(&encoded)
		for _, err := range []error{p.Flush(), j.JSON(name), j.Flush()} {
			if err != nil {
				t.Fatal(err)
			}
		}

		all := text.String() + encoded.String()
		if !utf8.ValidString(all) || strings.Count(all, "\n") != 4 || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
			t.Errorf("%q was printed as %q", name, all)
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || utf8.ValidString(name) && decoded != name {
			t.Errorf("%q came back from JSON as %q, %v", name, decoded, err)
		}
	})
}

func TestColourKeepsColumnsInLine(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.colour = true
	p.Table([]string{"POOL", "POD", "STATE"}, []Row{{Cells: []string{"default", ""}, Tail: []Span{Red.Of("dead")}}})
	if err := p.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "POOL     POD  STATE\ndefault  -    \x1b[31mdead\x1b[0m\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestMessageIndentsItsLaterLines(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.Message(Cyan.Of("note: "), "these stay:\n\n\tone\nnote: two\n")
	if err := p.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "note: these stay:\n  one\n  note: two\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
