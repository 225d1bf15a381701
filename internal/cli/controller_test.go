package cli

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestControllerRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--service-subnet=10.96/12":                        "--service-subnet",
		"--pod-subnet-rules=off":                           "enforce or warn",
		"--cce-namespace=default":                          "go together",
		"--cce-node-mask-size=26":                          "go together",
		"--cce-namespace=default --cce-node-mask-size=127": "prefix length",
	} {
		cmd := newController()
		cmd.SetArgs(append(strings.Fields(args), "--kubeconfig="+t.TempDir()+"/absent", "--health-address="))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); !errors.As(err, new(usageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a usage error with %q", args, err, want)
		}
	}
}
