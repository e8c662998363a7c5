// Package desk holds the questions that the broker may ask through the token service's admin API,
// and their answers. Each is a POST of JSON to Path and the question's name. None changes anything.
package desk

import "time"

// Path is followed by the name of a question.
const Path = "/adfs/admin/ask/"

// The questions, each with what is sent and what comes back.
const (
	Audit        = "audit"        // audit.Query, audit.Page
	People       = "person"       // Name, Person
	Applications = "applications" // Visitor, []Application
	Trusts       = "trusts"       // nothing, []Trust
	Rules        = "rules"        // Trial, Trace
)

// A Name is what someone would type to sign in.
type Name struct {
	Name string `json:"name"`
}

// A Person is an account as it stands now.
type Person struct {
	Subject  string   `json:"subject"`
	Name     string   `json:"name"`
	Provider string   `json:"provider"`
	Groups   []string `json:"groups"`
	Refused  string   `json:"refused,omitempty"` // why they cannot sign in
}

// A Visitor is someone who has shown the broker their token.
type Visitor struct {
	Token   string `json:"token"`
	Address string `json:"address"` // as rules would see it; it only decides what is listed
}

// An Application is something that a person may open in a browser.
type Application struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	Kind string `json:"kind" enum:"application,console"`
}

// A Trust is a relying party, an upstream provider, or one of the token service's own keys.
type Trust struct {
	Name         string        `json:"name"`
	Kind         string        `json:"kind"`
	Identifier   string        `json:"identifier"`
	Closed       string        `json:"closed,omitempty"`
	HasRules     bool          `json:"has_rules"`
	Certificates []Certificate `json:"certificates"`
}

// A Certificate is something of a Trust's that expires.
type Certificate struct {
	Use     string    `json:"use"`
	Subject string    `json:"subject"`
	Expires time.Time `json:"expires"`
}

// A Trial runs either a party's rules for a person, or some rules on some claims.
type Trial struct {
	Party   string  `json:"party,omitempty" maxLength:"2048" doc:"Its identifier"`
	User    string  `json:"user,omitempty" maxLength:"300"`
	Address string  `json:"address,omitempty" maxLength:"50" doc:"Where the person signs in from; by default, outside"`
	Rules   string  `json:"rules,omitempty" maxLength:"100000" doc:"Run without attribute stores"`
	Claims  []Claim `json:"claims,omitempty" maxItems:"2000"`
}

// A Claim is one statement about a person.
type Claim struct {
	Type   string `json:"type"`
	Value  string `json:"value"`
	Issuer string `json:"issuer,omitempty"`
}

// A Trace is what came of a Trial.
type Trace struct {
	Steps  []Step  `json:"steps"`
	Issued []Claim `json:"issued"`
	Error  string  `json:"error,omitempty" doc:"A mistake in the rules, or why there would be no token"`
}

// A Step is what one rule did.
type Step struct {
	Stage    string   `json:"stage,omitempty"`
	Line     int      `json:"line"`
	Rule     string   `json:"rule"`
	Issued   []Claim  `json:"issued,omitempty"`
	Added    []Claim  `json:"added,omitempty"`
	Why      string   `json:"why,omitempty" doc:"It did nothing"`
	CaseOnly []string `json:"case_only,omitempty" doc:"Values that would have matched but for case"`
}
