openapi: 3.1.0
info:
  title: gossipknn gateway
  version: "1"
  description: >
    Recommendations from a running network. Nothing here changes it. A name or an id in a path is
    percent-encoded, and a list in a query repeats its parameter, as in `exclude=1&exclude=2`.
    A URL holds about 8,000 bytes: POST a longer request as JSON.
servers:
  - url: /
security:
  - token: []
  - {}

paths:
  /peers/{peer}/recommendations:
    parameters:
      - {$ref: "#/components/parameters/peer"}
    get:
      operationId: recommend
      summary: Films for a user
      parameters: &wishes
        - {$ref: "#/components/parameters/n"}
        - {$ref: "#/components/parameters/offset"}
        - {$ref: "#/components/parameters/genre"}
        - {$ref: "#/components/parameters/min_year"}
        - {$ref: "#/components/parameters/max_year"}
        - {$ref: "#/components/parameters/exclude"}
        - {$ref: "#/components/parameters/variety"}
        - {$ref: "#/components/parameters/by_title"}
      responses: &for-peer
        "200": {$ref: "#/components/responses/PeerFilms"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/UnknownPeer"}
        "409": {$ref: "#/components/responses/AmbiguousPeer"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: recommendByPost
      summary: The same, asked in JSON
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Wishes"}
      responses: *for-peer

  /visitor/recommendations:
    parameters:
      - {name: liked, in: query, schema: {$ref: "#/components/schemas/VisitorFilms"}}
      - {name: disliked, in: query, schema: {$ref: "#/components/schemas/VisitorFilms"}}
    get:
      operationId: recommendToVisitor
      summary: Films for someone who is not in the network
      description: Unknown films are passed over, unless all are unknown.
      parameters: *wishes
      responses: &for-visitor
        "200": {$ref: "#/components/responses/Films"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: recommendToVisitorByPost
      summary: The same, asked in JSON
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/VisitorWishes"}
      responses: *for-visitor

  /films/{film}/similar:
    parameters:
      - name: film
        in: path
        required: true
        description: An id, or else a title.
        schema: {$ref: "#/components/schemas/Name"}
    get:
      operationId: similar
      summary: Films like a film
      parameters: *wishes
      responses: &for-film
        "200": {$ref: "#/components/responses/SimilarFilms"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: similarByPost
      summary: The same, asked in JSON
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Wishes"}
      responses: *for-film

  /recommendations:
    get:
      operationId: recommendToEverybody
      summary: Films for every user
      description: If a host fails midway, the connection is broken off with the answer unfinished.
      parameters: *wishes
      responses:
        "200": {$ref: "#/components/responses/EverybodysFilms"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Refused"}

  /peers/{peer}/neighbors:
    parameters:
      - {$ref: "#/components/parameters/peer"}
    get:
      operationId: neighbors
      summary: The users most like a user
      responses:
        "200": {$ref: "#/components/responses/Neighbors"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/UnknownPeer"}
        "409": {$ref: "#/components/responses/AmbiguousPeer"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Refused"}

  /ready:
    get:
      operationId: ready
      summary: Whether the broker and at least one host answer
      responses:
        "200": {$ref: "#/components/responses/Readiness"}
        "503": {$ref: "#/components/responses/Readiness"}
        default: {$ref: "#/components/responses/Refused"}

  /openapi.yaml:
    get:
      operationId: describe
      summary: This file
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Needed for every request, if the gateway was given one.

  parameters:
    peer:
      name: peer
      in: path
      required: true
      description: A user's id, or HOST/ID.
      schema: {$ref: "#/components/schemas/Name"}
    n:
      name: n
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/n"}
    offset:
      name: offset
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/offset"}
    genre:
      name: genre
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/genre"}
    min_year:
      name: min_year
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/min_year"}
    max_year:
      name: max_year
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/max_year"}
    exclude:
      name: exclude
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/exclude"}
    variety:
      name: variety
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/variety"}
    by_title:
      name: by_title
      in: query
      schema: {$ref: "#/components/schemas/Wishes/properties/by_title"}

  responses:
    PeerFilms:
      description: The films.
      content:
        application/json:
          schema:
            type: object
            required: [peer, recommendations]
            additionalProperties: false
            properties:
              peer: {type: string}
              recommendations: {$ref: "#/components/schemas/Films"}
    Films:
      description: The films.
      content:
        application/json:
          schema:
            type: object
            required: [recommendations]
            additionalProperties: false
            properties:
              recommendations: {$ref: "#/components/schemas/Films"}
    SimilarFilms:
      description: The films.
      content:
        application/json:
          schema:
            type: object
            required: [film, recommendations]
            additionalProperties: false
            properties:
              film: {type: string}
              recommendations: {$ref: "#/components/schemas/Films"}
    EverybodysFilms:
      description: One such object on a line for each user.
      content:
        application/jsonl:
          schema:
            type: object
            required: [peer, host, recommendations]
            additionalProperties: false
            properties:
              peer: {type: string}
              host: {type: string}
              recommendations: {$ref: "#/components/schemas/Films"}
    Neighbors:
      description: The most similar first.
      content:
        application/json:
          schema:
            type: object
            required: [peer, neighbors]
            additionalProperties: false
            properties:
              peer: {type: string}
              neighbors: {type: array, items: {$ref: "#/components/schemas/Neighbor"}}
    Readiness:
      description: The state of the network.
      content:
        application/json:
          schema:
            type: object
            required: [ready, problem, hosts, peers, settled]
            additionalProperties: false
            properties:
              ready: {type: boolean}
              problem: {type: [string, "null"]}
              hosts: {type: integer}
              peers: {type: integer}
              settled: {type: number, description: The share of the peers whose search has settled.}
    BadRequest:
      description: A bad, repeated or unknown parameter, or an unknown film or genre.
      content: &error
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    UnknownPeer:
      description: No host that answers has that user.
      content: *error
    AmbiguousPeer:
      description: Several hosts have different users of that id. Ask for HOST/ID.
      content: *error
    Unavailable:
      description: The broker or the host does not answer, or too many requests are open.
      content: *error
    Refused:
      description: >
        401 without a valid token; 403 if the gateway has none and the Host header is not
        loopback's; 413 for a body of over 500 kB.
      content: *error

  schemas:
    Name: {type: string, minLength: 1, maxLength: 512}
    Wishes:
      type: object
      properties:
        n:
          description: How many films.
          type: integer
          minimum: 1
          maximum: 1000
          default: 10
        offset:
          description: How many of the best to skip, for the next page.
          type: integer
          minimum: 0
          maximum: 1000000
          default: 0
        genre:
          description: A film needs any one of these genres, in any letter case.
          type: array
          items: {$ref: "#/components/schemas/Name"}
          maxItems: 50
        min_year: {type: integer}
        max_year: {type: integer}
        exclude:
          description: Films to leave out, such as those already on the page.
          type: array
          items: {$ref: "#/components/schemas/Name"}
          maxItems: 2000
        variety:
          description: Less known films, at some cost in accuracy.
          type: boolean
          default: false
        by_title:
          description: A person typed the films in this request, so 300 is a title before an id.
          type: boolean
          default: false
    VisitorFilms:
      description: Ids, or else titles.
      type: array
      items: {$ref: "#/components/schemas/Name"}
      maxItems: 200
    VisitorWishes:
      allOf:
        - {$ref: "#/components/schemas/Wishes"}
        - properties:
            liked: {$ref: "#/components/schemas/VisitorFilms"}
            disliked: {$ref: "#/components/schemas/VisitorFilms"}
    Films:
      description: The best first.
      type: array
      items: {$ref: "#/components/schemas/Film"}
    Film:
      type: object
      required:
        [item, title, score, predicted, source, rated_by, liked_by, because, fans, worth_watching]
      additionalProperties: false
      properties:
        item: {type: string, description: Its id in the rating table.}
        title: {type: string, description: "Its id, if no title is known."}
        score: {type: number, description: "Orders one list, and means nothing beyond that."}
        predicted:
          description: The user's likely rating. Null for a visitor, and for data with no stars.
          type: [number, "null"]
        source:
          description: >
            Who vouches for it: people who share films with the user, only strangers, or only the
            public ratings that a club uses as background.
          type: string
          enum: [neighbors, popular, background]
        rated_by: {type: integer, description: How many of them rated it.}
        liked_by: {type: integer, description: How many of them liked it.}
        because:
          description: Titles of the user's own films that go with it.
          type: array
          items: {type: string}
        fans:
          description: In a film club, the members who liked it.
          type: array
          items:
            type: object
            required: [name, rating]
            properties:
              name: {type: string}
              rating: {type: [number, "null"]}
        worth_watching: {type: boolean, description: Always true in a list.}
    Neighbor:
      type: object
      required: [name, host, similarity, shared]
      additionalProperties: false
      properties:
        name: {type: string}
        host: {type: string}
        similarity: {type: number}
        shared: {type: integer, description: How many films both have rated.}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the remedy.}
