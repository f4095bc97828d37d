package main

import (
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
)

// validateKey checks that a just-in-time configuration holds a whole RSA key, padded as .NET demands.
func validateKey(encoded string) error {
	config, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	}
	var files map[string][]byte
	if err := json.Unmarshal(config, &files); err != nil {
		return err
	}
	var fields struct{ Modulus, Exponent, D, P, Q, DP, DQ, InverseQ []byte }
	if err := json.Unmarshal(files[".credentials_rsaparams"], &fields); err != nil {
		return err
	}
	for _, half := range [][]byte{fields.P, fields.Q, fields.DP, fields.DQ, fields.InverseQ} {
		if 2*len(half) != len(fields.Modulus) || len(fields.D) != len(fields.Modulus) {
			return errors.New("a field has the wrong length")
		}
	}
	number := func(bytes []byte) *big.Int { return new(big.Int).SetBytes(bytes) }
	key := rsa.PrivateKey{
		PublicKey:   rsa.PublicKey{N: number(fields.Modulus), E: int(number(fields.Exponent).Int64())},
		D:           number(fields.D),
		Primes:      []*big.Int{number(fields.P), number(fields.Q)},
		Precomputed: rsa.PrecomputedValues{Dp: number(fields.DP), Dq: number(fields.DQ), Qinv: number(fields.InverseQ)},
	}
	return key.Validate()
}
