// Package list is the list command.
package list

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "list", Hidden: true}
}
