package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// findingsPerCheck keeps one fault on thousands of nodes from burying the rest.
const findingsPerCheck = 10

// outputFlag is -o.
type outputFlag struct{ json bool }

func (o *outputFlag) register(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "`format`: text or json")
	complete(cmd, "output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) String() string {
	if o.json {
		return "json"
	}
	return "text"
}

func (o *outputFlag) Set(format string) error {
	if format != "text" && format != "json" {
		return errors.New("use text or json")
	}
	o.json = format == "json"
	return nil
}

// print writes a report as JSON, or has text write it for people.
func (o *outputFlag) print(cmd *cobra.Command, report any, text func(*terminal.Printer)) error {
	p := terminal.NewPrinter(cmd.OutOrStdout())
	if !o.json {
		text(p)
	} else if err := p.JSON(report); err != nil {
		return err
	}
	return p.Flush()
}

// verdict returns errFindings for any error, and if strict for any warning.
func verdict(found finding.List, strict bool) error {
	if found.Count(finding.Error) > 0 || strict && found.Count(finding.Warning) > 0 {
		return errFindings
	}
	return nil
}

var severityStyles = map[finding.Severity]terminal.Style{finding.Error: terminal.Red, finding.Warning: terminal.Yellow, finding.Note: terminal.Cyan}

// printFindings takes a sorted list.
func printFindings(p *terminal.Printer, found finding.List) {
	run := 0
	for i, f := range found {
		if run++; run <= findingsPerCheck {
			printFinding(p, f)
		}
		if last := i+1 == len(found) || found[i+1].Check != f.Check || found[i+1].Severity != f.Severity; last {
			if run > findingsPerCheck {
				p.Line(terminal.Faint.Of("... and %d more of [%s]; -o json lists them all", run-findingsPerCheck, f.Check))
			}
			run = 0
		}
	}
}

func printFinding(p *terminal.Printer, f finding.Finding) {
	subject, tag := "", string(f.Check)
	if f.Subject != "" {
		subject = f.Subject + ": "
	}
	if f.Code != 0 {
		tag += fmt.Sprintf(", code %d", f.Code)
	}
	p.Line(severityStyles[f.Severity].Of("%s: ", f.Severity), terminal.Bold.Of("%s", subject), terminal.Plain.Of("%s ", f.Message), terminal.Faint.Of("[%s]", tag))
}

// age is as kubectl prints one, and empty if unknown.
func age(seconds *int64) string {
	if seconds == nil {
		return ""
	}
	return duration.HumanDuration(time.Duration(*seconds) * time.Second)
}
