package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

const idLifetime = time.Hour

// An IDRequest asks for an ID token.
type IDRequest struct {
	Own   *trust.Party // the client's own party, if it has one
	Nonce string
	Code  string // which the token vouches for, if both go through the browser
	Alone bool   // make no access token
}

// reserved are the claims that say what a token is, which no rule can set.
var reserved = strings.Fields("iss aud azp exp iat nbf jti sid job scope scp client_id appid apptype nonce auth_time c_hash at_hash events cnf act active")

func (p *Pipeline) writeJWTs(ctx context.Context, req *Request, d *decision, detail map[string]string, t *Tokens) error {
	party := req.Party
	if req.ID == nil || !req.ID.Alone {
		body, err := accessClaims(req, d, detail["jti"])
		if err != nil {
			return err
		}
		if party.Pinned {
			detail["account"] = body["sub"].(string)
		}
		key, err := p.Key(ctx, party, JWT)
		if err != nil {
			return err
		}
		if t.Access, err = key.SignJWT(stamp(body, p.issuerFor(party), party.Audience, t.Issued, party.Backdate, t.Lifetime)); err != nil {
			return err
		}
	}
	if req.ID == nil {
		return nil
	}
	body, err := idClaims(req, d)
	if err == nil {
		t.Subject = body["sub"].(string)
		t.ID, err = p.SignForClient(ctx, req.Client, body, idLifetime)
	}
	return err
}

// SignForClient signs what the token service tells a client of a sign-in or a sign-out.
func (p *Pipeline) SignForClient(ctx context.Context, client trust.Client, body map[string]any, lifetime time.Duration) (string, error) {
	key, err := p.Keys.Signer(ctx, keys.Rolling)
	if err != nil {
		return "", err
	}
	return key.SignJWT(stamp(body, p.Issuer, client.ID, p.Now(), time.Minute, lifetime))
}

func stamp(body map[string]any, issuer, audience string, now time.Time, backdate, lifetime time.Duration) map[string]any {
	body["iss"], body["aud"] = issuer, audience
	body["iat"], body["nbf"], body["exp"] = now.Unix(), now.Add(-backdate).Unix(), now.Add(lifetime).Unix()
	return body
}

func (p *Pipeline) issuerFor(party trust.Party) string {
	if party.DiscoveryIssuer {
		return p.Issuer
	}
	return p.Entity
}

// accessClaims is what the party is told.
func accessClaims(req *Request, d *decision, id string) (map[string]any, error) {
	if req.Party.Pinned { // a cookie has no room for groups
		return map[string]any{"sub": cmp.Or(req.Party.Accounts[req.Person.ID()], req.Person.ID()), "jti": id}, nil
	}
	body := map[string]any{"sub": req.Client.ID, "apptype": "service", "jti": id, "client_id": req.Client.ID, "scope": req.Scope}
	if req.Person != nil {
		body["sub"], body["apptype"] = req.Person.ID(), "user"
	}
	if req.SignIn != "" {
		body["sid"] = req.SignIn
	}
	if req.Delegated {
		body["act"] = map[string]string{"sub": req.Client.ID}
	}
	if req.Job != "" {
		body["job"] = req.Job
	}
	if req.Party.Policy != nil { // as AD FS words it
		body["apptype"], body["appid"], body["scp"], body["ver"] = appType(req.Client), req.Client.ID, req.Scope, "1.0"
		if req.Person != nil {
			body["auth_time"] = xmldoc.Time(req.Person.AuthTime)
		}
		return body, addIssued(body, d.issued)
	}
	addPerson(body, req, d)
	for name, source := range req.Party.Claims {
		if value, ok := body[source]; ok {
			body[name] = value
		}
	}
	return body, nil
}

// addPerson is the issuance stage of Hansa's own parties.
func addPerson(body map[string]any, req *Request, d *decision) {
	if req.Person != nil && req.Party.Policy == nil && req.Party.Identifier != trust.UserinfoResource {
		body["preferred_username"], body["idp"] = d.person.Name, req.Person.Provider
		body["groups"] = append([]string{}, d.person.Groups...) // never null
	}
}

// addIssued gives a type with one value that value, and one with several a list.
func addIssued(body map[string]any, issued claims.List) error {
	for _, group := range issued.ByType() {
		name := claims.ShortName(group[0].Type)
		values := make([]any, len(group))
		for i, c := range group {
			values[i] = typed(c)
		}
		switch {
		case slices.Contains(reserved, name):
		case name == "sub" && (len(group) > 1 || group[0].Value == ""):
			return identity.Refuse("the rules must issue one name identifier that is not empty")
		case name == "sub":
			body[name] = group[0].Value
		case len(values) == 1 && name != "amr" && name != "groups":
			body[name] = values[0]
		default:
			body[name] = values
		}
	}
	return nil
}

func typed(c claims.Claim) any {
	if strings.HasPrefix(c.ValueType, claims.Integer) {
		if n, err := strconv.ParseInt(c.Value, 10, 54); err == nil { // any larger and JavaScript would round it
			return n
		}
	}
	if c.ValueType == claims.Boolean && (c.Value == "true" || c.Value == "false") {
		return c.Value == "true"
	}
	return c.Value
}

// UserInfo returns what an ID token for a request would say of the person now.
func (p *Pipeline) UserInfo(ctx context.Context, req Request) (map[string]any, error) {
	d, err := p.decide(ctx, &req, nil)
	if err != nil {
		return nil, err
	}
	return profile(&req, d)
}

func profile(req *Request, d *decision) (map[string]any, error) {
	body := map[string]any{"sub": req.Person.ID(), "preferred_username": d.person.Name}
	for _, claimType := range []string{claims.UPN, claims.Name} { // as AD FS gives every client
		if c, ok := d.accepted.First(claimType); ok {
			body[claims.ShortName(claimType)] = c.Value
		}
	}
	addPerson(body, req, d)
	if slices.Contains(strings.Fields(req.Scope), "allatclaims") {
		// A client knows a person by one subject, whichever resource it asks for.
		others := slices.DeleteFunc(slices.Clone(d.issued), func(c claims.Claim) bool { return claims.ShortName(c.Type) == "sub" })
		if err := addIssued(body, others); err != nil {
			return nil, err
		}
	}
	return body, addIssued(body, d.forID)
}

// idClaims is what the client is told. With no apptype, the result cannot pass
// for an access token.
func idClaims(req *Request, d *decision) (map[string]any, error) {
	body, err := profile(req, d)
	if err != nil {
		return nil, err
	}
	about := map[string]any{"auth_time": req.Person.AuthTime.Unix(), "nonce": req.ID.Nonce, "sid": req.Session}
	if _, ruled := body["amr"]; !ruled {
		about["amr"] = methods(req.Person)
	}
	if req.Person.HasFactor() {
		about["acr"] = claims.MultiFactor
	}
	if req.ID.Code != "" {
		sum := sha256.Sum256([]byte(req.ID.Code))
		about["c_hash"] = base64.RawURLEncoding.EncodeToString(sum[:len(sum)/2])
	}
	maps.DeleteFunc(about, func(_ string, value any) bool { return value == "" })
	maps.Copy(body, about)
	return body, nil
}

// methods names a sign-in as RFC 8176 does.
func methods(who *identity.Principal) []string {
	names := []string{}
	if name := map[string]string{"": "pwd", claims.Password: "pwd", claims.Windows: "wia"}[who.Method]; name != "" {
		names = append(names, name)
	}
	if who.HasFactor() {
		names = append(names, "mfa")
	}
	return names
}
