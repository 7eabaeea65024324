include: [ion_blocks.yaml]
blocks:
  # Looks for an ion, and runs the oven for 5 ms each time that there is none.
  load:
    do:
      - repeat:
          times: 40
          until: seen >= ion.threshold
          as: looks
          do:
            - pulse: {channel: pump, duration: 20 us}
            - call: {block: detect, with: {result: seen}}
            - wait: 20 us
            - if:
                condition: seen < ion.threshold
                then:
                  - pulse: {channel: [oven, cool, repump], duration: 5 ms}
            - wait: 20 us
