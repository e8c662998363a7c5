<?php
$config = ['people' => [
    'exampleauth:UserPass',
    'bea:Correct-horse-1' => [
        'uid' => ['bea'], 'mail' => ['boss@example.org', 'bea@uni.example'], 'displayName' => ['Béa <Ito> & Co'], 'isMemberOf' => ['physics', 'admins'],
    ],
]];
