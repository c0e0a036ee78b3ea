package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestManualPage(t *testing.T) {
	root := &cobra.Command{Use: "sideband"}
	cmd := &cobra.Command{Use: "stat", Short: "Count", Long: ".first\n\n./app", Example: `  sideband stat -e 'a*\b'`, Run: func(*cobra.Command, []string) {}}
	root.AddGroup(&cobra.Group{ID: "count", Title: "Count events:"})
	cmd.GroupID = "count"
	cmd.Use += " [flags] [--] [command]"
	cmd.AddCommand(&cobra.Command{Use: "report", Run: cmd.Run})
	root.AddCommand(cmd)
	set := cmd.Flags()
	set.BoolP("null", "n", false, "count nothing")
	set.StringArray("pid", nil, "count these `processes`")
	set.Int("level", 3, "compress at this `level`")
	set.Lookup("level").NoOptDefVal = "1"
	page := string(manualPage(root, "1")) + string(manualPage(cmd, "1"))
	for _, want := range []string{
		".SS Count events\n.TP\n" + `.BR sideband\-stat (1)`,
		`.BR sideband\-stat\-report (1)`,
		`sideband stat [flags] [\-\-] [command]`,
		`sideband-stat \- Count`,
		`\&.first`,
		`\&./app`,
		`\fB\-n, \-\-null\fR`,
		`\fB\-\-pid\fR \fIprocesses\fR`,
		`count these processes`,
		`\fB\-\-level\fR[=\fIlevel\fR]`,
		`compress at this level (default 3)`,
		`  sideband stat \-e \(aqa*\eb\(aq`,
	} {
		if !strings.Contains(page, "\n"+want+"\n") {
			t.Errorf("no line %s in:\n%s", want, page)
		}
	}
}
