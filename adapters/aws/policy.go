package aws

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"hansa/adapters"
)

const maxPolicyLength = 2048

// A Statement is part of a policy.
type Statement struct {
	Effect    string
	Principal map[string]string `json:",omitempty"`
	Action    Words
	Resource  Words                       `json:",omitempty"`
	Condition map[string]map[string]Words `json:",omitempty"`
}

// Words is a policy's string or list of strings.
type Words []string

// MarshalJSON gives the shortest form.
func (w Words) MarshalJSON() ([]byte, error) {
	if w = slices.Compact(slices.Sorted(slices.Values(w))); len(w) == 1 {
		return encode(w[0])
	}
	return encode([]string(w))
}

func encode(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(out.Bytes()), err
}

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	// literal spells the characters that a policy would read as wildcards or a variable.
	literal = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")
)

// Allow returns the statements that allow access and no more.
func Allow(partition, dialect string, access []adapters.Access) []Statement {
	read := Statement{Effect: "Allow", Action: Words{"s3:GetObject"}}
	write := Statement{Effect: "Allow", Action: Words{"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"}}
	if dialect == SeaweedFS {
		write.Action = Words{"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:*Multipart*", "s3:UploadPart"}
	}
	prefixes := map[string]Words{}
	for _, a := range access {
		bucket := "arn:" + partition + ":s3:::" + a.URL.Bucket
		below := literal.Replace(a.URL.Folder().Key) + "*"
		prefixes[bucket] = append(prefixes[bucket], below)
		objects := &read
		if a.Write {
			objects = &write
		}
		objects.Resource = append(objects.Resource, bucket+"/"+below)
		if a.URL != a.URL.Folder() {
			objects.Resource = append(objects.Resource, bucket+"/"+literal.Replace(a.URL.Key))
		}
	}
	statements := slices.DeleteFunc([]Statement{read, write}, func(s Statement) bool { return len(s.Resource) == 0 })
	return append(statements, listing(dialect, prefixes)...)
}

func sessionPolicy(partition, dialect string, access []adapters.Access) (string, error) {
	for _, a := range access {
		if err := checkNameable(dialect, a.URL); err != nil {
			return "", err
		}
	}
	policy, err := Policy(Allow(partition, dialect, access))
	if err != nil {
		return "", err
	}
	if len(policy) > maxPolicyLength {
		return "", adapters.Errorf(adapters.ErrInvalid,
			"these %d prefixes need a session policy of %d characters and AWS takes %d; use fewer or shorter ones",
			len(access), len(policy), maxPolicyLength)
	}
	return policy, nil
}

// Policy returns statements as a document that STS accepts.
func Policy(statements []Statement) (string, error) {
	document, err := encode(struct {
		Version   string
		Statement []Statement
	}{"2012-10-17", statements})
	return ascii(string(document)), err
}

// listing allows listing each bucket, named by its ARN, at its prefixes.
func listing(dialect string, prefixes map[string]Words) (statements []Statement) {
	if dialect == SeaweedFS { // it checks a listing against BUCKET/PREFIX, and in a condition its * stops at a slash
		all := Statement{Effect: "Allow", Action: Words{"s3:ListBucket"}}
		for bucket, patterns := range prefixes {
			for _, pattern := range patterns {
				if all.Resource = append(all.Resource, bucket+"/"+pattern); pattern == "*" {
					all.Resource = append(all.Resource, bucket) // for a listing with no prefix
				}
			}
		}
		return []Statement{all}
	}
	// One statement for all buckets would let each be listed at the others' prefixes.
	for _, bucket := range slices.Sorted(maps.Keys(prefixes)) {
		list := Statement{Effect: "Allow", Action: Words{"s3:ListBucket"}, Resource: Words{bucket}}
		if !slices.Contains(prefixes[bucket], "*") {
			list.Condition = map[string]map[string]Words{"StringLike": {"s3:prefix": prefixes[bucket]}}
		}
		statements = append(statements, list)
	}
	return statements
}

func checkNameable(dialect string, u adapters.URL) error {
	switch {
	case !bucketName.MatchString(u.Bucket):
		return adapters.Errorf(adapters.ErrInvalid, "%q is not the name of an S3 bucket", u.Bucket)
	case !utf8.ValidString(u.Key):
		return adapters.Errorf(adapters.ErrInvalid, "%q: S3 needs names in UTF-8", u)
	case dialect == SeaweedFS && strings.ContainsAny(u.Key, "*?$"):
		return adapters.Errorf(adapters.ErrInvalid, "%s: a SeaweedFS policy cannot name *, ? or $; name the folder above", u)
	}
	return nil
}

// ascii escapes what is not ASCII in a JSON document, since STS takes no character above U+00FF.
func ascii(document string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(document)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
