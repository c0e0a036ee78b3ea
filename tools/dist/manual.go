package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addManual adds a page for cmd and for each command below it.
func (f files) addManual(cmd *cobra.Command, version string) error {
	var page bytes.Buffer
	packed := gzip.NewWriter(&page)
	_, err := packed.Write(manualPage(cmd, version))
	err = errors.Join(err, packed.Close())
	f["usr/share/man/man1/"+pageName(cmd)+".1.gz"] = page.Bytes()
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			err = errors.Join(err, f.addManual(child, version))
		}
	}
	return err
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// manualPage returns a command's help as roff. cobra's own pages show pflag's
// syntax, such as --null[=false], which our commands refuse.
func manualPage(cmd *cobra.Command, version string) []byte {
	name := pageName(cmd)
	page := fmt.Appendf(nil, ".TH %s 1 \"\" \"sideband %s\" \"Sideband Manual\"\n.nh\n.ad l\n", strings.ToUpper(name), version)
	section := func(title, text string) {
		if text != "" {
			page = fmt.Appendf(page, ".SH %s\n%s\n", title, strings.TrimSuffix(text, "\n"))
		}
	}
	var commands, flags strings.Builder
	commands.WriteString(commandEntries(cmd, ""))
	for _, group := range cmd.Groups() {
		fmt.Fprintf(&commands, ".SS %s\n%s", roff(strings.TrimSuffix(group.Title, ":")), commandEntries(cmd, group.ID))
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags.WriteString(flagEntry(flag)) })
	synopsis := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		synopsis = cmd.CommandPath() + " command [flags]"
		if strings.Contains(cmd.Use, "[--]") { // It also runs a command of the user's, as stat does.
			synopsis = cmd.UseLine()
		}
	}
	section("NAME", name+` \- `+roff(cmd.Short))
	section("SYNOPSIS", roff(synopsis))
	section("DESCRIPTION", strings.ReplaceAll(roff(cmp.Or(cmd.Long, cmd.Short)), "\n\n", "\n.PP\n"))
	section("COMMANDS", commands.String())
	section("OPTIONS", flags.String())
	if cmd.Example != "" {
		section("EXAMPLES", ".EX\n"+roff(cmd.Example)+"\n.EE")
	}
	also := "The manual starts at /usr/share/doc/sideband/README.md."
	if cmd.HasParent() {
		also = ".BR " + roff(pageName(cmd.Parent())) + " (1).\n" + also
	}
	section("SEE ALSO", also)
	return page
}

// commandEntries lists the commands below cmd that are in a group of its help, or with "" in none.
func commandEntries(cmd *cobra.Command, group string) string {
	var entries strings.Builder
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() && child.GroupID == group {
			fmt.Fprintf(&entries, ".TP\n.BR %s (1)\n%s\n", roff(pageName(child)), roff(child.Short))
		}
	}
	return entries.String()
}

func flagEntry(flag *pflag.Flag) string {
	if flag.Hidden {
		return ""
	}
	value, usage := pflag.UnquoteUsage(flag)
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	entry := `\fB` + roff(names) + `\fR`
	switch kind := flag.Value.Type(); {
	case kind == "bool", kind == "count":
	case flag.NoOptDefVal != "":
		entry += `[=\fI` + roff(value) + `\fR]`
	default:
		entry += ` \fI` + roff(value) + `\fR`
	}
	switch flag.DefValue {
	case "", "0", "0s", "false", "[]":
	default:
		usage += " (default " + flag.DefValue + ")"
	}
	return ".TP\n" + entry + "\n" + roff(usage) + "\n"
}

// roff keeps text from being taken for requests, or typeset as what a shell would not take.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n\\&.").Replace("\n" + text)[1:]
}
