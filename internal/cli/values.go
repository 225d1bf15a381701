package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

// A maskValue is a flag's prefix length, or zero if it is not given. pflag's
// own integers would read 024 as octal.
type maskValue int

func (m *maskValue) Type() string   { return "length" }
func (m *maskValue) String() string { return strconv.Itoa(int(*m)) }

func (m *maskValue) Set(text string) error {
	digits := strings.TrimPrefix(strings.TrimSpace(text), "/")
	length, err := strconv.ParseUint(digits, 10, 8)
	if err != nil || digits[0] == '0' || length > 128 {
		return errors.New("use a prefix length from 1 to 128, such as 24, with no leading zeros")
	}
	*m = maskValue(length)
	return nil
}

// A subnetsValue is subnets as kubeadm spells them. A repeated flag adds to
// them, so that none goes unchecked.
type subnetsValue string

func (s *subnetsValue) Type() string   { return "CIDR" }
func (s *subnetsValue) String() string { return string(*s) }

func (s *subnetsValue) Set(text string) error {
	if *s != "" {
		*s += ","
	}
	*s += subnetsValue(text)
	return nil
}

// A timeoutValue is read as kubectl reads one: a bare number is seconds.
type timeoutValue time.Duration

func (t *timeoutValue) Type() string   { return "duration" }
func (t *timeoutValue) String() string { return time.Duration(*t).String() }

func (t *timeoutValue) Set(text string) error {
	timeout, err := clientcmd.ParseTimeout(text)
	if err != nil || timeout < 0 {
		return errors.New("use a duration such as 30s, or 0 for no limit")
	}
	*t = timeoutValue(timeout)
	return nil
}
