from tilt_keras.tilt.commands import main

if __name__ == "__main__":
    main()
